// Finds and reads the weights of a program of Paddle's.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "framework/platform/file.h"
#include "framework/tensor.h"
#include "operators/interchange/paddle/program.h"

namespace oarlock::paddle {

struct Weights {
  std::map<std::string, Tensor> values;
  std::vector<std::filesystem::path> files;
};

// Either a path or all weights in memory. The path names a file of all weights or a folder with a
// file for each. If it is empty, the weights are looked for beside the program.
using WeightsSource = std::variant<std::filesystem::path, InputFile>;

Weights ReadWeights(const SourceProgram& program, const std::filesystem::path& program_file,
                    WeightsSource source);

}  // namespace oarlock::paddle
