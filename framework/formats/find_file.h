// Finds the model file that a user's path refers to. The path may be the file, a prefix of its
// name, or its folder. These functions read no more than the first bytes of any file.
#pragma once

#include <cstdint>
#include <filesystem>

#include "framework/model.h"

namespace oarlock {

enum class Formats : uint8_t {
  kOurs,
  // Also Paddle's .pdparams for a checkpoint, and Paddle's programs and ONNX for inference.
  kAny,
};

// Where the path could mean both a checkpoint and an inference model, `preferred` decides. Fails if
// it means no file, or if it is a folder with several that fit equally well.
std::filesystem::path FindFile(const std::filesystem::path& path, ModelKind preferred,
                               Formats formats);

// The Paddle program that goes with a file of weights. Fails if there is none.
std::filesystem::path FindProgramOfWeights(const std::filesystem::path& weights);

// ".oarckpt" or ".oarmodel".
const char* OurExtension(ModelKind kind);

// Whether the file has one of our extensions or our signature. A damaged file of ours may have only
// the extension, and our own reader can best say what is wrong with it.
bool IsOurFile(const std::filesystem::path& file);

}  // namespace oarlock
