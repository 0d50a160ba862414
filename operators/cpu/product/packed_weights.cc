#include "operators/cpu/packed_weights.h"

#include <array>

#include "operators/cpu/convolution_kernel.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/product_kernel.h"
#include "operators/cpu/vector_library.h"

namespace oarlock::cpu {
namespace {

Packer ProductPacker(Operand matrix) {
  matrix.buffer = 0;
  return {Str("product ", ActiveLibrary().product(matrix.dtype).lanes), PackedSize(matrix),
          [matrix](const std::byte* buffer, std::byte* packed) {
            const std::array slots = {const_cast<std::byte*>(buffer), packed};
            const std::array<Address, 2> addresses = {{{0}, {1}}};
            KernelContext context;
            MakePackKernel(matrix, 1)->Run({slots.data(), addresses.data()}, context);
          }};
}

}  // namespace

std::optional<Packer> PackerFor(const PrimitiveCall& call) {
  if (IsTunedProduct(call)) {
    if (call.inputs[1].layout.rank() != 2) return std::nullopt;
    return ProductPacker(call.inputs[1]);
  }
  const std::shared_ptr<const ImageConvolution> kernel = MakePackedConvolution(call, {});
  if (kernel == nullptr) return std::nullopt;
  const int64_t offset = call.inputs[1].layout.offset * ItemSize(call.output.dtype);
  return Packer{kernel->format(), kernel->packed_size(),
                [kernel, offset](const std::byte* buffer, std::byte* packed) {
                  kernel->PackAhead(buffer + offset, packed);
                }};
}

bool TakesEpilogue(const PrimitiveCall& call, bool kept) {
  if (IsTunedProduct(call)) return true;
  const std::optional<Convolution> convolution = ConvolutionOf(call);
  return !kept && convolution && convolution->unknown == Convolution::kOutput;
}

std::unique_ptr<Kernel> MakePackedKernel(const PrimitiveCall& call,
                                         std::span<const PrimitiveCall> epilogue) {
  if (IsTunedProduct(call)) return MakeFusedProductKernel(call, {true, epilogue});
  return MakePackedConvolution(call, epilogue);
}

}  // namespace oarlock::cpu
