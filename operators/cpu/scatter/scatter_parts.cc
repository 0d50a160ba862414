#include "operators/cpu/scatter/scatter_parts.h"

#include <span>

#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/row_kernels.h"

namespace oarlock::cpu {
namespace {

// Each part looks at the range of each block, so both are limited in number.
constexpr int64_t kShortestBlock = 256;
constexpr int64_t kMostBlocks = 2048;
constexpr int64_t kMostParts = 512;

}  // namespace

ScatterParts::ScatterParts(const PrimitiveCall& call)
    : count_(call.inputs[1].size()),
      table_rows_(call.output().shape()[0]),
      width_(call.output().size() / table_rows_),
      block_(std::max(kShortestBlock, CeilDiv(count_, kMostBlocks))),
      rows_(call.inputs[2].layout.Collapse(0, call.inputs[1].layout.rank())),
      columns_(call.inputs[2].layout.Collapse(call.inputs[1].layout.rank(),
                                              call.inputs[2].layout.rank())),
      nanoseconds_(MovingTime(call.inputs[2], count_)),
      key_range_(OrderFunctionsFor(call.isa, DType::kInt64).key_range) {}

Kernel::Needs ScatterParts::needs() const {
  const bool shares = nanoseconds_ >= scheduling::kWorthSplittingNanoseconds;
  const int64_t bytes = CeilDiv(count_, block_) * int64_t{sizeof(KeyRange)};
  return {.workspace_bytes = shares ? RoundUp(bytes, kAlignment) : 0,
          .nanoseconds = nanoseconds_,
          .uses_threads = shares};
}

ScatterParts::Split ScatterParts::SplitFor(const int64_t* indices, KernelContext& context) const {
  if (nanoseconds_ < scheduling::kWorthSplittingNanoseconds) return {table_rows_, nullptr};
  const Split unordered = {
      width_ > kNarrowRow ? CeilDiv(table_rows_, context.threads) : table_rows_, nullptr};
  const auto range_of = [&](int64_t block) {
    const KeyRange range = key_range_(reinterpret_cast<const std::byte*>(indices + block * block_),
                                      std::min(block_, count_ - block * block_));
    return KeyRange{std::clamp<int64_t>(range.least, 0, table_rows_ - 1),
                    std::clamp<int64_t>(range.greatest, 0, table_rows_ - 1)};
  };
  // A part should span several blocks. The first block stands for all, and is enough to recognise
  // most indices that follow no order.
  const KeyRange first = range_of(0);
  const int64_t span = first.greatest - first.least + 1;
  const int64_t most = CeilDiv(table_rows_, context.TasksFor(nanoseconds_, table_rows_));
  const int64_t rows = std::min(
      most, std::max({kCachedElements / width_, 4 * span, CeilDiv(table_rows_, kMostParts)}));
  if (rows == table_rows_ || rows < span) return unordered;

  const int64_t blocks = CeilDiv(count_, block_);
  auto* const ranges = reinterpret_cast<KeyRange*>(context.workspace);
  ParallelRanges(context, nanoseconds_, blocks, [&](int64_t begin, int64_t end, std::byte*) {
    for (int64_t block = begin; block < end; ++block) ranges[block] = range_of(block);
  });
  int64_t visits = 0;
  for (const KeyRange& range : std::span(ranges, blocks))
    visits += range.greatest / rows - range.least / rows + 1;
  return visits <= 2 * blocks ? Split{rows, ranges} : unordered;
}

}  // namespace oarlock::cpu
