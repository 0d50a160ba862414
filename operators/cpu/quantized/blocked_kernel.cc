#include "operators/cpu/quantized/blocked_kernel.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"

namespace oarlock::cpu {

BlockedKernel::BlockedKernel(PrimitiveCall call, int64_t groups)
    : call_(std::move(call)),
      groups_(groups),
      rows_(call_.output().size() / call_.output().shape().back()),
      columns_(call_.output().shape().back() / groups),
      splits_columns_(columns_ > rows_) {}

int64_t BlockedKernel::Prepare(std::span<const PrimitiveCall> epilogue, int64_t block_rows,
                               int64_t block_columns, int64_t more_bytes) {
  const int64_t offset =
      RoundUp(block_rows * block_columns * ItemSize(call_.output().dtype), kAlignment);
  block_columns_ = block_columns;
  needs_.scratch_bytes = offset + more_bytes;
  needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  if (!epilogue.empty())
    epilogue_ =
        PixelEpilogue(call_, epilogue, std::min(block_columns, columns_), block_columns, needs_);
  return offset;
}

void BlockedKernel::Run(const Buffers& buffers, KernelContext& context) const {
  constexpr int64_t kPanelColumns = 16;
  const int64_t grain =
      columns_ >= 4 * kTileColumns * context.threads ? kTileColumns : kPanelColumns;
  const int64_t grains = CeilDiv(columns_, grain);
  // One task for each thread, since each further one would read the weights or the rows again.
  const auto fewest =
      static_cast<int64_t>(needs_.nanoseconds / scheduling::kLongestTaskNanoseconds) + 1;
  const int64_t tasks = std::min(context.TasksFor(needs_.nanoseconds, groups_ * rows_ * grains),
                                 RoundUp(fewest, context.threads));
  const int64_t each = CeilDiv(tasks, groups_);
  const int64_t across = splits_columns_ ? std::min(each, grains) : 1;
  const int64_t down = std::min(rows_, each / across);
  const int64_t parts = groups_ * across * down;
  context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
    for (int64_t part = parts * task / tasks; part < parts * (task + 1) / tasks; ++part) {
      const int64_t i = part / across % down;
      const int64_t j = part % across;
      RunRectangle(
          buffers, own.scratch, part / across / down, {rows_ * i / down, rows_ * (i + 1) / down},
          {grains * j / across * grain, std::min(columns_, grains * (j + 1) / across * grain)});
    }
  });
}

void BlockedKernel::Finish(const Buffers& buffers, std::byte* scratch, int64_t group, Range rows,
                           Range columns) const {
  const int64_t first = group * columns_ + columns.begin;
  if (epilogue_)
    return epilogue_.Run(buffers, scratch, scratch, rows.begin, rows.size(), first, columns.size());
  const int64_t item_size = ItemSize(call_.output().dtype);
  std::byte* const output = FirstByte(buffers, call_.output());
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    std::memcpy(output + (row * groups_ * columns_ + first) * item_size,
                scratch + (row - rows.begin) * block_columns_ * item_size,
                columns.size() * item_size);
  }
}

}  // namespace oarlock::cpu
