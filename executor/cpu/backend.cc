#include "executor/cpu/backend.h"

#include "executor/cpu/passes.h"
#include "executor/runtime/stream.h"
#include "framework/log.h"
#include "operators/cpu/fused/tile_kernel.h"
#include "operators/cpu/fused/transpose_kernel.h"
#include "operators/cpu/image/convolution_kernel.h"
#include "operators/cpu/image/pooling_kernel.h"
#include "operators/cpu/product/packed_weights.h"
#include "operators/cpu/product/product_kernel.h"
#include "operators/cpu/quantized/byte_kernel.h"
#include "operators/cpu/quantized/compressed_kernel.h"
#include "operators/quantized/compressed_product.h"

namespace oarlock::cpu {
namespace {

class CpuBackend final : public DeviceBackend {
 public:
  bool CanFuse(const PrimitiveCall& call) const override {
    return HasVectorCode(call) && !IsTransposition(call);
  }

  bool TakesEpilogue(const Group& group, bool kept) const override {
    const PrimitiveCall& call = group.calls.front();
    if (call.def == nullptr) return false;
    return IsTunedProduct(call) ||
           (!kept && (ConvolutionTakesEpilogue(call) || IsTunedPooling(call) ||
                      IsTunedByteConvolution(call) || IsCompressedProduct(call.def)));
  }

  bool SplitsLongSums() const override { return true; }

  void Prepare(CallGraph& calls, const BuildStrategy& strategy) const override {
    if (strategy.precompute) Timed("Precompute", [&] { Precompute(calls); });
    Timed("TransposeApart", [&] { TransposeApart(calls); });
    Timed("PackWeights", [&] { PackWeights(calls); });
  }

  std::unique_ptr<Kernel> MakeKernel(const Group& group) const override {
    const PrimitiveCall& first = group.calls.front();
    const auto epilogue = std::span(group.calls).subspan(1);
    if (group.kind == Group::Kind::kTiles) return MakeFusedKernel(group.calls, group.row_choices);
    if (group.kind == Group::Kind::kPack)
      return MakePackKernel(first.inputs[0], first.output().buffer, first.isa);
    if (group.kind != Group::Kind::kProduct) return oarlock::MakeKernel(first);
    if (group.packed) return MakePackedKernel(first, epilogue);
    if (IsTunedByteConvolution(first)) return MakeByteKernel(first, epilogue);
    if (IsCompressedProduct(first.def)) return MakeCompressedKernel(first, epilogue);
    if (const std::optional<Convolution> convolution = ConvolutionOf(first))
      return MakeConvolutionKernel(first, *convolution, epilogue);
    return IsTunedPooling(first) ? MakeMaximaKernel(first, epilogue)
                                 : MakeFusedProductKernel(first, {false, epilogue});
  }

  GeneratedLoop GenerateLoop(const CallGraph& calls, const NestedCall& loop) const override {
    return GenerateSmallLoop(calls, loop);
  }

  std::unique_ptr<Stream> MakeStream(int) const override { return nullptr; }
  void RequireUsable() const override {}
};

}  // namespace

const DeviceBackend& Backend() {
  static const CpuBackend backend;
  return backend;
}

}  // namespace oarlock::cpu
