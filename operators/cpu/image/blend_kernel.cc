#include "operators/cpu/image/blend_kernel.h"

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "framework/registry.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"

namespace oarlock::cpu {
namespace {

// Sees x as [outer, size, inner] and y as [outer, length, inner].
class BlendKernel final : public Kernel {
 public:
  explicit BlendKernel(const PrimitiveCall& call)
      : call_(call),
        spread_(call.def->name == "spread_blend"),
        functions_(ImageFunctionsFor(call.isa, call.output().dtype)),
        item_size_(ItemSize(call.output().dtype)),
        length_(call.inputs[1].shape()[0]),
        taps_(call.inputs[1].shape()[1]) {
    const Shape& x = (spread_ ? call.output() : call.inputs[0]).shape();
    const int axis = call.attrs.Axis("axis", x.rank());
    outer_ = x.Count(0, axis);
    size_ = x[axis];
    inner_ = x.Count(axis + 1, x.rank());
    needs_.flops = 2 * static_cast<double>(outer_ * length_ * inner_) * static_cast<double>(taps_);
    needs_.nanoseconds = frozen::kPoolingTapNanoseconds * needs_.flops;
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  // Windows overlap, so the tasks that spread take columns, where those that blend take rows.
  void Run(const Buffers& buffers, KernelContext& context) const override {
    constexpr int64_t kPartBytes = 4096;  // A few rows of this length stay in L1.
    const int64_t columns = spread_ ? std::min(inner_, kPartBytes / item_size_) : inner_;
    const int64_t rows =
        spread_ ? length_ : std::min(length_, CeilDiv(4 * kPartBytes / item_size_, inner_ * taps_));
    const int64_t parts = spread_ ? CeilDiv(inner_, columns) : CeilDiv(length_, rows);
    ParallelRanges(context, needs_.nanoseconds, outer_ * parts,
                   [&](int64_t begin, int64_t end, std::byte*) {
                     for (int64_t unit = begin; unit < end; ++unit) {
                       const int64_t row = spread_ ? 0 : unit % parts * rows;
                       const int64_t column = spread_ ? unit % parts * columns : 0;
                       const int64_t x = unit / parts * size_ * inner_ + column;
                       const int64_t y = (unit / parts * length_ + row) * inner_ + column;
                       (spread_ ? functions_.spread_blend : functions_.blend)(
                           {FirstByte(buffers, call_.inputs[0]) + (spread_ ? y : x) * item_size_,
                            FirstByte(buffers, call_.output()) + (spread_ ? x : y) * item_size_,
                            buffers.Get<int64_t>(call_.inputs[1]) + row * taps_,
                            FirstByte(buffers, call_.inputs[2]) + row * taps_ * item_size_,
                            std::min(rows, length_ - row), taps_, size_,
                            std::min(columns, inner_ - column), inner_});
                     }
                   });
  }

 private:
  PrimitiveCall call_;
  bool spread_;
  ImageFunctions functions_;
  int64_t item_size_;
  int64_t length_;
  int64_t taps_;
  int64_t outer_;
  int64_t size_;
  int64_t inner_;
};

}  // namespace

std::unique_ptr<Kernel> MakeBlendKernel(const PrimitiveCall& call) {
  return std::make_unique<BlendKernel>(call);
}

}  // namespace oarlock::cpu
