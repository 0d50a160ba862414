#include "operators/cpu/product/packed_weights.h"

#include <array>

#include "operators/cpu/image/convolution_kernel.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/product/product_kernel.h"
#include "operators/cpu/simd/vector_library.h"

namespace oarlock::cpu {
namespace {

Packer ProductPacker(Operand matrix, Isa isa) {
  matrix.buffer = 0;
  return {Str("product ", LibraryFor(isa).product(matrix.dtype).lanes), PackedSize(matrix),
          [matrix, isa](const std::byte* buffer, std::byte* packed) {
            RunAlone(*MakePackKernel(matrix, 1, isa),
                     std::array{const_cast<std::byte*>(buffer), packed}, /*flushes=*/true);
          }};
}

}  // namespace

std::optional<Packer> PackerFor(const PrimitiveCall& call) {
  if (IsTunedProduct(call)) {
    if (call.inputs[1].layout.rank() != 2) return std::nullopt;
    return ProductPacker(call.inputs[1], call.isa);
  }
  const std::shared_ptr<const ImageConvolution> kernel = MakePackedConvolution(call, {});
  if (kernel == nullptr) return std::nullopt;
  const int64_t offset = call.inputs[1].layout.offset * ItemSize(call.output().dtype);
  return Packer{kernel->format(), kernel->packed_size(),
                [kernel, offset](const std::byte* buffer, std::byte* packed) {
                  kernel->PackAhead(buffer + offset, packed);
                }};
}

std::unique_ptr<Kernel> MakePackedKernel(const PrimitiveCall& call,
                                         std::span<const PrimitiveCall> epilogue) {
  if (IsTunedProduct(call)) return MakeFusedProductKernel(call, {true, epilogue});
  return MakePackedConvolution(call, epilogue);
}

}  // namespace oarlock::cpu
