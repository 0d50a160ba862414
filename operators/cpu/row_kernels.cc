#include "operators/cpu/row_kernels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>
#include <utility>

#include "operators/cpu/operands.h"
#include "operators/cpu/tile_rules.h"
#include "operators/cpu/vector_library.h"

namespace oarlock::cpu {
namespace {

constexpr double kRowCopyNanoseconds = 5;
constexpr double kByteNanoseconds = 0.04;
constexpr double kRandomByteNanoseconds = 0.25;

class RowKernel : public Kernel {
 public:
  RowKernel(PrimitiveCall call, double nanoseconds) : call_(std::move(call)) {
    needs_.nanoseconds = nanoseconds;
    needs_.uses_threads = nanoseconds >= kWorthSplittingNanoseconds;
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

double MovingTime(const Operand& rows, int64_t count) {
  return kRowCopyNanoseconds * static_cast<double>(count) +
         kByteNanoseconds * static_cast<double>(rows.size() * ItemSize(rows.dtype));
}

class GatherKernel final : public RowKernel {
 public:
  explicit GatherKernel(const PrimitiveCall& call)
      : RowKernel(call, MovingTime(call.output, call.inputs[1].size())) {}

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const Operand& table = call_.inputs[0];
    const int64_t count = call_.inputs[1].size();
    const int64_t row_bytes = call_.output.size() / count * ItemSize(table.dtype);
    const int64_t* indices = buffers.Get<int64_t>(call_.inputs[1]);
    const std::byte* from = FirstByte(buffers, table);
    std::byte* to = FirstByte(buffers, call_.output);
    const auto copy_rows = [&](auto bytes) {
      Share(context, context.rows.Begin(count), context.rows.End(count), count,
            [=, rows = table.shape()[0]](int64_t begin, int64_t end) {
              for (int64_t i = begin; i < end; ++i) {
                if (indices[i] >= 0 && indices[i] < rows) {
                  std::memcpy(to + i * bytes, from + indices[i] * bytes, bytes);
                } else {
                  std::memset(to + i * bytes, 0, bytes);
                }
              }
            });
    };
    // Single elements are common, and a copy of a constant size is one instruction.
    if (row_bytes == 4) return copy_rows(std::integral_constant<int64_t, 4>());
    if (row_bytes == 8) return copy_rows(std::integral_constant<int64_t, 8>());
    copy_rows(row_bytes);
  }

  bool CanShareRows(int64_t parts, const std::vector<bool>& changing) const override {
    const Operand& indices = call_.inputs[1];
    return indices.size() % parts == 0 && !changing[call_.inputs[0].buffer] &&
           call_.output.StaysInParts(parts) &&
           (!changing[indices.buffer] || indices.StaysInParts(parts));
  }
};

// Each task owns some rows of the table, so the additions to a row stay in order.
class ScatterAddKernel final : public RowKernel {
 public:
  ScatterAddKernel(const PrimitiveCall& call, const Table& table, Table rows, VectorFunction add)
      : RowKernel(call,
                  MovingTime(call.inputs[2], call.inputs[1].size()) + MovingTime(call.output, 0)),
        rows_(std::move(rows)),
        add_{add, table.columns, false, {{{0, 0, 1}, {0, 0, 1}, {1, 0, 1}}}},
        copy_{
            ActiveLibrary().find({"copy", call.output.dtype, call.output.dtype}),
            table.columns,
            false,
            {{{0, table.columns, 1}, {1, call.inputs[0].layout.strides[0], table.column_stride}}}} {
    needs_.flops = static_cast<double>(call.inputs[2].size());
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t item = ItemSize(call_.output.dtype);
    const int64_t row_bytes = add_.columns * item;
    const std::span indices(buffers.Get<int64_t>(call_.inputs[1]), call_.inputs[1].size());
    std::byte* old = FirstByte(buffers, call_.inputs[0]);
    std::byte* rows = FirstByte(buffers, call_.inputs[2]);
    std::byte* table = FirstByte(buffers, call_.output);
    Share(context, 0, call_.output.shape()[0], context.threads, [&](int64_t begin, int64_t end) {
      if (old != table) {
        const std::array pointers = {table + begin * row_bytes,
                                     old + begin * copy_.operands[1].row_stride * item};
        copy_.function(copy_, pointers.data(), end - begin, copy_.columns);
      }
      for (int64_t i = 0; i < std::ssize(indices); ++i) {
        if (indices[i] < begin || indices[i] >= end) continue;
        const std::array pointers = {table + indices[i] * row_bytes,
                                     rows + rows_.rows.Locate(i) * item};
        add_.function(add_, pointers.data(), 1, add_.columns);
      }
    });
  }

  bool CanOverwrite(int read, int written) const override {
    const Operand& table = call_.inputs[0];
    return read == table.buffer && written == call_.output.buffer &&
           read != call_.inputs[1].buffer && read != call_.inputs[2].buffer &&
           table.layout.IsDense() && table.size() == table.buffer_size &&
           table.size() == call_.output.buffer_size;
  }

 private:
  Table rows_;
  VectorStep add_;
  VectorStep copy_;
};

class RandomUnitKernel final : public RowKernel {
 public:
  explicit RandomUnitKernel(const PrimitiveCall& call)
      : RowKernel(call, kRandomByteNanoseconds *
                            static_cast<double>(call.output.size() * ItemSize(call.output.dtype))) {
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const Operand& output = call_.output;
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
  decltype(VectorLibrary::random_units) draw_ = ActiveLibrary().random_units;
};

}  // namespace

std::unique_ptr<Kernel> MakeGatherKernel(const PrimitiveCall& call) {
  return AllDense(call) ? std::make_unique<GatherKernel>(call) : nullptr;
}

std::unique_ptr<Kernel> MakeScatterAddKernel(const PrimitiveCall& call) {
  if (call.inputs[1].size() == 0 || !call.inputs[1].layout.IsDense() ||
      !call.output.layout.IsDense())
    return nullptr;
  const auto table = AsTable(call.inputs[0].layout, call.output.shape()[0]);
  const auto rows = AsTable(call.inputs[2].layout, call.inputs[1].size());
  if (!table || !rows || (rows->column_stride != 0 && rows->column_stride != 1)) return nullptr;
  const VectorFunction add = ActiveLibrary().find(
      {"add", call.output.dtype, call.output.dtype, rows->column_stride == 0 ? 2U : 0U});
  return add != nullptr ? std::make_unique<ScatterAddKernel>(call, *table, *rows, add) : nullptr;
}

std::unique_ptr<Kernel> MakeRandomUnitKernel(const PrimitiveCall& call) {
  return AllDense(call) ? std::make_unique<RandomUnitKernel>(call) : nullptr;
}

}  // namespace oarlock::cpu
