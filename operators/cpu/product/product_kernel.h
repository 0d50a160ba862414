// The tuned matrix product: blocked for the caches, threaded over its output, and with the order of
// every sum fixed by the inner size alone.
#pragma once

#include <memory>
#include <span>

#include "framework/kernel.h"

namespace oarlock::cpu {

struct ProductOptions {
  // The buffer of the right operand, a matrix, holds what a pack kernel wrote.
  bool packed = false;
  // Elementwise calls of the product's size that run on each block of it while it is in cache. They
  // must be able to share a tile program with the product's rows. The product's own output buffer
  // is then never touched: it exists a block at a time.
  std::span<const PrimitiveCall> epilogue = {};
};

// A product over an empty inner size, or into an output whose columns are not adjacent, is left to
// the reference kernel.
bool IsTunedProduct(const PrimitiveCall& call);

std::unique_ptr<Kernel> MakeProductKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeFusedProductKernel(const PrimitiveCall& call,
                                               const ProductOptions& options);

// Lays a matrix out as products read it, in a buffer of PackedSize elements.
int64_t PackedSize(const Operand& matrix);
std::unique_ptr<Kernel> MakePackKernel(const Operand& matrix, int packed_buffer);

}  // namespace oarlock::cpu
