// A bool is the byte 0 or 1, and a file may hold any other.
#pragma once

#include "framework/tensor.h"

namespace oarlock {

// Makes each such byte true. Tensors of other types stay as they are.
inline void NormalizeBools(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  for (std::byte& byte : tensor.bytes()) byte = std::min(byte, std::byte{1});
}

}  // namespace oarlock
