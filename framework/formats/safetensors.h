// A safetensors file whose metadata holds a checksum of all its bytes.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "framework/tensor.h"

namespace oarlock {

struct TensorFile {
  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Writes to a temporary name, syncs and renames, so `path` holds the old file or all of the new.
void WriteTensorFile(const std::filesystem::path& path, const TensorFile& file);

// Checks every size against the file before it allocates.
TensorFile ReadTensorFile(const std::filesystem::path& path);

}  // namespace oarlock
