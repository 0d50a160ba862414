// Kernels need a bool to be the byte 0 or 1. Arrays and files from outside may hold any other byte,
// which means true.
#pragma once

#include <algorithm>

#include "framework/tensor.h"

namespace oarlock {

// Sets each nonzero byte of a bool tensor to 1, in place. Tensors of other types stay as they are.
inline void NormalizeBools(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  for (std::byte& byte : tensor.bytes()) byte = std::min(byte, std::byte{1});
}

inline bool HasOddBools(const Tensor& tensor) {
  if (!tensor || tensor.dtype() != DType::kBool) return false;
  std::byte bits{};
  for (const std::byte byte : tensor.bytes()) bits |= byte;
  return bits > std::byte{1};
}

// Returns the tensor itself if its bytes are valid, and otherwise a normalized copy. This is for
// memory that belongs to the caller and must not be changed.
inline Tensor WithPlainBools(Tensor tensor) {
  if (!HasOddBools(tensor)) return tensor;
  Tensor copy = tensor.Clone();
  NormalizeBools(copy);
  return copy;
}

}  // namespace oarlock
