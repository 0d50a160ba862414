// Splits a long sum among threads. It is cut into runs, whose partial sums are added in order.
#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/vector_library.h"

namespace oarlock::cpu {

// The number of runs for the gradient of a convolution's weights, as a sum over this many bands.
inline int64_t RunsOverBands(const Operand& weights, int64_t bands) {
  const int64_t most = std::clamp<int64_t>(frozen::kElementsOfConvolutionRuns / weights.size(), 1,
                                           frozen::kMostConvolutionRuns);
  return std::min<int64_t>(bands, std::bit_floor<uint64_t>(most));
}

// The first run writes to the output, which is dense. The other runs write to the workspace.
class RunSums {
 public:
  RunSums() = default;
  RunSums(const PrimitiveCall& call, int64_t runs)
      : output_(call.output()),
        runs_(runs),
        add_(LibraryFor(call.isa).find({.op = ElementwiseOp::kAdd,
                                        .input = output_.dtype,
                                        .output = output_.dtype,
                                        .reduce = VectorForm::Reduce::kIntoColumns})) {}

  int64_t runs() const { return runs_; }
  int64_t workspace_bytes() const { return (runs_ - 1) * bytes(); }

  std::byte* Of(int64_t run, const Buffers& buffers, std::byte* workspace) const {
    return run == 0 ? FirstByte(buffers, output_) : workspace + (run - 1) * bytes();
  }

  // The threads share the elements, in whole cache lines.
  void AddUp(const Buffers& buffers, std::byte* workspace, KernelContext& context) const {
    const int64_t size = output_.size();
    const int64_t item_size = ItemSize(output_.dtype);
    const int64_t line = kAlignment / item_size;
    const double nanoseconds =
        frozen::kStreamedByteNanoseconds * static_cast<double>(workspace_bytes());
    ParallelRanges(
        context, nanoseconds, CeilDiv(size, line), [&](int64_t begin, int64_t end, std::byte*) {
          const int64_t count = std::min(size, end * line) - begin * line;
          const int64_t offset = begin * kAlignment;
          const VectorStep step = {add_, count, false, {{{0, 0, 1}, {1, size, 1}}}};
          add_(step, std::array{FirstByte(buffers, output_) + offset, workspace + offset}.data(),
               runs_ - 1, count);
        });
  }

 private:
  int64_t bytes() const { return output_.size() * ItemSize(output_.dtype); }

  Operand output_;
  int64_t runs_ = 1;
  VectorFunction add_ = nullptr;
};

}  // namespace oarlock::cpu
