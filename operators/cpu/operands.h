// What tuned kernels share in finding their operands and sharing out their work.
#pragma once

#include <algorithm>

#include "framework/kernel.h"

namespace oarlock::cpu {

// The least that a current core has.
inline constexpr int64_t kL2Bytes = 512 << 10;

inline std::byte* FirstByte(const Buffers& buffers, const Operand& operand) {
  return buffers[operand.buffer] + operand.layout.offset * ItemSize(operand.dtype);
}

inline bool AllDense(const PrimitiveCall& call) {
  return call.output.layout.IsDense() &&
         std::all_of(call.inputs.begin(), call.inputs.end(),
                     [](const Operand& input) { return input.layout.IsDense(); });
}

// The length of equal pieces that are at most this long.
inline int64_t PieceOf(int64_t length, int64_t longest) {
  return length == 0 ? 1 : CeilDiv(length, CeilDiv(length, longest));
}

// Calls `work(begin, end, scratch)` for runs of [0, count), which together take about this long.
template <class Work>
void ShareOut(KernelContext& context, double nanoseconds, int64_t count, const Work& work) {
  const int64_t tasks = context.TasksFor(nanoseconds, count);
  context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
    work(count * task / tasks, count * (task + 1) / tasks, own.scratch);
  });
}

}  // namespace oarlock::cpu
