#include "operators/cpu/image/taps_kernel.h"

#include <algorithm>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "framework/registry.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/widest_vectors.h"

namespace oarlock::cpu {
namespace {

// Sees x as [outer, size, inner] and y as [outer, length, inner], with `inner` in the lanes. If
// that is too short, a block of the outer axis is transposed to scratch, where it joins the inner
// one. Each element is computed in the same way however the work is cut.
class TapsKernel final : public Kernel {
 public:
  explicit TapsKernel(const PrimitiveCall& call)
      : call_(call),
        spread_(call.def->name.starts_with("spread")),
        maxima_(call.def->name.ends_with("along")),
        functions_(ImageFunctionsFor(call.isa, call.output().dtype)),
        function_(maxima_ ? (spread_ ? functions_.spread_along : functions_.pick_along)
                          : (spread_ ? functions_.spread_blend : functions_.blend)),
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

    constexpr int64_t kMostScratchBytes = 8 * kL2Bytes;
    const int64_t lanes = WidestLanes(item_size_);
    const int64_t block = std::min(outer_, inner_ == 1 ? 2 * lanes : lanes);
    if (inner_ % (lanes / 2) == 0 || inner_ > lanes || block < lanes / 4 ||
        size_ + length_ > kMostScratchBytes / (2 * block * inner_ * item_size_))
      return;
    block_ = block;
    needs_.scratch_bytes =
        (RowsRead() + RowsWritten() + (maxima_ ? size_ : 0)) * block * inner_ * item_size_;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    block_ > 0 ? RunTransposed(buffers, context) : RunInPlace(buffers, context);
  }

 private:
  int64_t RowsRead() const { return spread_ ? length_ : size_; }
  int64_t RowsWritten() const { return spread_ ? size_ : length_; }

  TappedRows RowsAt(const Buffers& buffers, int64_t outer, int64_t column) const {
    const auto at = [&](const Operand& operand, int64_t rows) {
      return FirstByte(buffers, operand) + (outer * rows * inner_ + column) * item_size_;
    };
    return {at(call_.inputs[maxima_ ? 2 : 0], RowsRead()),
            at(call_.output(), RowsWritten()),
            buffers.Get<int64_t>(call_.inputs[1]),
            maxima_ ? nullptr : FirstByte(buffers, call_.inputs[2]),
            maxima_ ? at(call_.inputs[0], size_) : nullptr,
            0,
            length_,
            taps_,
            size_,
            inner_,
            inner_};
  }

  // Windows overlap, so the tasks that spread take columns, where the others take windows.
  void RunInPlace(const Buffers& buffers, KernelContext& context) const {
    constexpr int64_t kPartBytes = 4096;  // A few rows of this length stay in L1.
    const int64_t part =
        spread_ ? kPartBytes / item_size_ : CeilDiv(4 * kPartBytes / item_size_, inner_);
    const int64_t parts = CeilDiv(spread_ ? inner_ : length_, part);
    ParallelRanges(context, needs_.nanoseconds, outer_ * parts,
                   [&](int64_t begin, int64_t end, std::byte*) {
                     for (int64_t unit = begin; unit < end; ++unit) {
                       const int64_t first = unit % parts * part;
                       TappedRows rows = RowsAt(buffers, unit / parts, spread_ ? first : 0);
                       if (spread_) {
                         rows.columns = std::min(part, inner_ - first);
                       } else {
                         rows.first_window = first;
                         rows.end_window = std::min(first + part, length_);
                       }
                       function_(rows);
                     }
                   });
  }

  void RunTransposed(const Buffers& buffers, KernelContext& context) const {
    ParallelRanges(context, needs_.nanoseconds, CeilDiv(outer_, block_),
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (int64_t unit = begin; unit < end; ++unit)
                       RunBlock(buffers, unit * block_, std::min(block_, outer_ - unit * block_),
                                scratch);
                   });
  }

  void RunBlock(const Buffers& buffers, int64_t first, int64_t count, std::byte* scratch) const {
    const auto stage = [&](const std::byte* from, int64_t rows) {
      functions_.transpose({from, rows * inner_, scratch, count, count, rows * inner_});
      return std::exchange(scratch, scratch + rows * inner_ * count * item_size_);
    };
    const TappedRows given = RowsAt(buffers, first, 0);
    TappedRows staged = given;
    staged.from = stage(given.from, RowsRead());
    if (maxima_) staged.x = given.x == given.from && !spread_ ? staged.from : stage(given.x, size_);
    staged.to = scratch;
    staged.columns = staged.row_stride = inner_ * count;
    function_(staged);
    const int64_t written = RowsWritten() * inner_;
    functions_.transpose({staged.to, count, given.to, written, written, count});
  }

  PrimitiveCall call_;
  bool spread_;
  bool maxima_;
  ImageFunctions functions_;
  void (*function_)(const TappedRows&);
  int64_t item_size_;
  int64_t length_;
  int64_t taps_;
  int64_t outer_;
  int64_t size_;
  int64_t inner_;
  int64_t block_ = 0;  // How much of the outer axis is transposed at a time, if any.
};

}  // namespace

std::unique_ptr<Kernel> MakeTapsKernel(const PrimitiveCall& call) {
  return std::make_unique<TapsKernel>(call);
}

}  // namespace oarlock::cpu
