// Kernels need a bool to be the byte 0 or 1. Arrays and files from outside may hold any other byte,
// which means true.
#pragma once

#include <algorithm>
#include <cstring>

#include "framework/tensor.h"

namespace oarlock {

// Sets each nonzero byte of a bool tensor to 1, in place. Tensors of other types stay as they are.
inline void NormalizeBools(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return;
  for (std::byte& byte : tensor.bytes()) byte = std::min(byte, std::byte{1});
}

inline bool HasOddBools(const Tensor& tensor) {
  if (!tensor || tensor.dtype() != DType::kBool) return false;
  const std::span<std::byte> bytes = tensor.bytes();
  uint64_t bits = 0;
  for (size_t i = 0; i < bytes.size() / 8; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, &bytes[8 * i], 8);
    bits |= word;
  }
  for (const std::byte byte : bytes.last(bytes.size() % 8)) bits |= static_cast<uint64_t>(byte);
  return (bits & 0xFEFEFEFEFEFEFEFE) != 0;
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
