// Reads an ONNX model, and translates it into our ops.
#pragma once

#include <filesystem>

#include "executor/convert/outline.h"
#include "framework/model.h"

namespace oarlock::onnx {

Model Import(const std::filesystem::path& file, Outline* outline);

}  // namespace oarlock::onnx
