// Loads an inference model as users have it: ours, Paddle's or ONNX, which it tells by content.
#pragma once

#include <filesystem>

#include "executor/convert/outline.h"
#include "framework/model.h"

namespace oarlock {

// `path` is a folder, a prefix, or either file of a pair. `weights` may name Paddle's weights file.
// A checkpoint of ours loads too, and the model's kind says so.
// `outline` is filled as soon as the file is parsed, so that a model which then fails has one too.
Model LoadAnyModel(const std::filesystem::path& path, const std::filesystem::path& weights = {},
                   Outline* outline = nullptr);

// The file that the same path means. It reads no more than the first bytes of any.
std::filesystem::path FindAnyModel(const std::filesystem::path& path);

}  // namespace oarlock
