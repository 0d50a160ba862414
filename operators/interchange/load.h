// Loads an inference model as users have it: ours, Paddle's or ONNX, which it tells by content.
#pragma once

#include <filesystem>
#include <string_view>

#include "framework/model.h"
#include "operators/interchange/outline.h"

namespace oarlock {

// `path` is a folder, a prefix, or either file of a pair. `weights` may name Paddle's weights file.
// A checkpoint of ours loads too, and the model's kind says so.
// `outline` is filled as soon as the file is parsed, so that a model which then fails has one too.
Model LoadAnyModel(const std::filesystem::path& path, const std::filesystem::path& weights = {},
                   Outline* outline = nullptr);

// The same for the bytes of those files. `weights` is empty unless `program` is Paddle's. No file
// is opened, and the model keeps no reference to either buffer.
Model LoadAnyModelFromMemory(std::string_view program, std::string_view weights = {});

}  // namespace oarlock
