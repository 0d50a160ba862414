// Reads an inference model of Paddle's, and translates it into our ops.
#pragma once

#include <filesystem>

#include "executor/convert/outline.h"
#include "framework/model.h"

namespace oarlock::paddle {

// Without `weights`, it looks for them beside the program.
Model Import(const std::filesystem::path& program, bool is_json,
             const std::filesystem::path& weights, Outline* outline);

}  // namespace oarlock::paddle
