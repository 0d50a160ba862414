// Kernels need a bool to be the byte 0 or 1. Arrays and files from outside may hold any other byte,
// which means true.
#pragma once

#include <algorithm>
#include <array>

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
  // Blocks of a fixed size, since only those are vectorised at -O2.
  std::array<uint8_t, 64> bits = {};
  const auto* next = reinterpret_cast<const uint8_t*>(bytes.data());
  for (size_t blocks = bytes.size() / bits.size(); blocks > 0; --blocks, next += bits.size()) {
#pragma GCC unroll 4
    for (size_t i = 0; i < bits.size(); ++i) bits[i] |= next[i];
  }
  for (size_t i = 0; i < bytes.size() % bits.size(); ++i) bits[i] |= next[i];
  return std::ranges::max(bits) > 1;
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
