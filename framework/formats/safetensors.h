// A safetensors file whose metadata holds a checksum of all its bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "framework/tensor.h"

namespace oarlock {

class InputFile;

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Writes to a temporary name, syncs and renames, so `path` holds the old file or all of the new.
void WriteTensorFile(const std::filesystem::path& path, const TensorFile& file);

// Files that other programs write have no checksum.
enum class ChecksumRule : uint8_t { kRequire, kIgnore };

// Checks every size against the file before it allocates.
TensorFile ReadTensorFile(InputFile& input, ChecksumRule rule = ChecksumRule::kRequire);
TensorFile ReadTensorFile(const std::filesystem::path& path);

}  // namespace oarlock
