// Helpers that tuned kernels use to locate their operands and to split work among threads.
#pragma once

#include <algorithm>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

// The smallest L2 cache of a current core.
inline constexpr int64_t kL2Bytes = 512 << 10;

inline std::byte* FirstByte(const Buffers& buffers, const Operand& operand) {
  return buffers[operand.buffer] + operand.layout.offset * ItemSize(operand.dtype);
}

inline bool AllDense(const PrimitiveCall& call) {
  return call.output().layout.IsDense() &&
         std::all_of(call.inputs.begin(), call.inputs.end(),
                     [](const Operand& input) { return input.layout.IsDense(); });
}

// The piece length that splits `length` into the fewest nearly equal pieces of at most `longest`.
inline int64_t EvenPieceLength(int64_t length, int64_t longest) {
  return length == 0 ? 1 : CeilDiv(length, CeilDiv(length, longest));
}

// Splits [0, count) into ranges and calls `work(begin, end, scratch)` for each, in parallel.
// `nanoseconds` is the estimated time of all the work, and determines the number of tasks.
template <class Work>
void ParallelRanges(KernelContext& context, double nanoseconds, int64_t count, const Work& work) {
  const int64_t tasks = context.TasksFor(nanoseconds, count);
  context.ParallelFor(tasks, [&](int64_t task, KernelContext& own) {
    work(count * task / tasks, count * (task + 1) / tasks, own.scratch);
  });
}

}  // namespace oarlock::cpu
