#include "operators/cpu/row_kernels.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/random_library.h"

namespace oarlock::cpu {
namespace {

class RowKernel : public Kernel {
 public:
  RowKernel(PrimitiveCall call, double nanoseconds) : call_(std::move(call)) {
    needs_.nanoseconds = nanoseconds;
    needs_.uses_threads = nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

 protected:
  // Calls `work(begin, end)` for pieces of [first, last).
  template <class Work>
  void Share(KernelContext& context, int64_t first, int64_t last, int64_t most,
             const Work& work) const {
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, std::min(most, last - first));
    context.ParallelFor(tasks, [&](int64_t task, KernelContext&) {
      work(first + (last - first) * task / tasks, first + (last - first) * (task + 1) / tasks);
    });
  }

  PrimitiveCall call_;
};

// The layout of one row of an operand, whose first `axes` axes count the rows.
Layout RowOf(const Operand& rows, int axes) {
  Layout row = rows.layout.Collapse(axes, rows.layout.rank());
  row.offset = 0;
  return row;
}

// Calls `work(copy)` with a function `copy(to, from)` that copies a row of this layout to a dense
// row.
template <class Work>
void WithRowCopy(DType dtype, const Layout& row, const Work& work) {
  const auto dense = [&](auto bytes) {
    work([bytes](std::byte* to, const std::byte* from) { std::memcpy(to, from, bytes); });
  };
  if (!row.IsDense()) {
    return work([&, packed = Layout::Dense(row.shape)](std::byte* to, const std::byte* from) {
      CopyStrided(dtype, from, row, to, packed);
    });
  }
  // Single elements and points are common, and a copy of a constant size is an instruction or two.
  const int64_t bytes = row.shape.Count() * ItemSize(dtype);
  if (bytes == 1) return dense(std::integral_constant<int64_t, 1>());
  if (bytes == 4) return dense(std::integral_constant<int64_t, 4>());
  if (bytes == 8) return dense(std::integral_constant<int64_t, 8>());
  if (bytes == 12) return dense(std::integral_constant<int64_t, 12>());
  if (bytes == 16) return dense(std::integral_constant<int64_t, 16>());
  dense(bytes);
}

// The arguments are by value, so that the compiler need not load them again after each store.
template <class Copy>
void GatherRows(const std::byte* table, uint64_t rows, int64_t stride,
                std::span<const int64_t> indices, std::byte* to, int64_t row_bytes,
                const Copy& copy) {
  for (const int64_t index : indices) {
    if (static_cast<uint64_t>(index) < rows) [[likely]] {
      copy(to, table + index * stride);
    } else {
      std::memset(to, 0, row_bytes);
    }
    to += row_bytes;
  }
}

class GatherKernel final : public RowKernel {
 public:
  explicit GatherKernel(const PrimitiveCall& call)
      : RowKernel(call, MovingTime(call.output(), call.inputs[1].size())),
        row_(RowOf(call.inputs[0], 1)) {}

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const Operand& table = call_.inputs[0];
    const int64_t count = call_.inputs[1].size();
    const int64_t row_bytes = call_.output().size() / count * ItemSize(table.dtype);
    const int64_t* indices = buffers.Get<int64_t>(call_.inputs[1]);
    const std::byte* from = FirstByte(buffers, table);
    std::byte* to = FirstByte(buffers, call_.output());
    const int64_t stride = table.layout.strides[0] * ItemSize(table.dtype);
    WithRowCopy(table.dtype, row_, [&](const auto& copy) {
      Share(context, context.rows.Begin(count), context.rows.End(count), count,
            [&](int64_t begin, int64_t end) {
              GatherRows(from, table.shape()[0], stride, {indices + begin, indices + end},
                         to + begin * row_bytes, row_bytes, copy);
            });
    });
  }

  bool CanShareRows(int64_t parts, const std::vector<bool>& changing) const override {
    const Operand& indices = call_.inputs[1];
    return indices.size() % parts == 0 && !changing[call_.inputs[0].buffer] &&
           call_.output().StaysInParts(parts) &&
           (!changing[indices.buffer] || indices.StaysInParts(parts));
  }

 private:
  Layout row_;
};

class RandomUnitKernel final : public RowKernel {
 public:
  explicit RandomUnitKernel(const PrimitiveCall& call)
      : RowKernel(call,
                  frozen::kRandomByteNanoseconds *
                      static_cast<double>(call.output().size() * ItemSize(call.output().dtype))) {}

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const Operand& output = call_.output();
    const int64_t size = output.size();
    const int64_t row = size / call_.inputs[0].size();
    const int64_t* keys = buffers.Get<int64_t>(call_.inputs[0]);
    Share(context, 0, size, size, [&](int64_t begin, int64_t end) {
      while (begin < end) {
        const int64_t count = std::min(end - begin, row - begin % row);
        draw_(output.dtype, keys[begin / row], begin % row, count,
              FirstByte(buffers, output) + begin * ItemSize(output.dtype));
        begin += count;
      }
    });
  }

 private:
  DrawFunction draw_ = DrawFunctionFor(call_.isa);
};

}  // namespace

double MovingTime(const Operand& rows, int64_t count) {
  return frozen::kRowCopyNanoseconds * static_cast<double>(count) +
         frozen::kCopiedByteNanoseconds * static_cast<double>(rows.size() * ItemSize(rows.dtype));
}

std::unique_ptr<Kernel> MakeGatherKernel(const PrimitiveCall& call) {
  if (!call.inputs[1].layout.IsDense() || !call.output().layout.IsDense()) return nullptr;
  return std::make_unique<GatherKernel>(call);
}

std::unique_ptr<Kernel> MakeRandomUnitKernel(const PrimitiveCall& call) {
  return AllDense(call) ? std::make_unique<RandomUnitKernel>(call) : nullptr;
}

}  // namespace oarlock::cpu
