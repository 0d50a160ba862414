// The tuned matrix product: blocked for the caches, threaded over its output, and with the order of
// every sum fixed by the inner size alone.
#pragma once

#include <memory>
#include <span>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

struct ProductOptions {
  // Whether the right operand, which must be a matrix, has already been packed by a pack kernel.
  bool packed = false;
  // Elementwise calls of the product's size, which run on each block of the result while it is in
  // cache. They must be able to share a tile program that has the product's rows. If the product's
  // output is a temporary, it is never stored whole: it exists in scratch, a block at a time.
  std::span<const PrimitiveCall> epilogue = {};
};

// A product over an empty inner size, or into an output whose columns are not adjacent, is left to
// the reference kernel.
bool IsTunedProduct(const PrimitiveCall& call);

std::unique_ptr<Kernel> MakeProductKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeFusedProductKernel(const PrimitiveCall& call,
                                               const ProductOptions& options);

// The pack kernel writes a matrix in the packed layout that products read, to a buffer of
// PackedSize elements.
int64_t PackedSize(const Operand& matrix);
// What the pack kernel of this instruction set writes; see operators/math/panels.h.
TensorType PanelsType(const Operand& matrix, Isa isa);
std::unique_ptr<Kernel> MakePackKernel(const Operand& matrix, int packed_buffer, Isa isa);

}  // namespace oarlock::cpu
