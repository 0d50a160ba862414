#include "operators/cpu/order/index_kernels.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <span>

#include "framework/program/frozen_costs.h"
#include "framework/program/reference_kernel.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/order/order_library.h"

namespace oarlock::cpu {
namespace {

// The elements that are read twice in a row, and so should stay in L1.
constexpr int64_t kPassChunk = 1024;

// A kernel that makes one pass over an operand.
class PassKernel : public Kernel {
 protected:
  PassKernel(const PrimitiveCall& call, const Operand& operand, double nanoseconds_per_byte)
      : call_(call), functions_(OrderFunctionsFor(call.isa, operand.dtype)), size_(operand.size()) {
    needs_.nanoseconds =
        nanoseconds_per_byte * static_cast<double>(size_ * ItemSize(operand.dtype));
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  // Whether `holds(begin, count)` is true of every chunk.
  template <class Predicate>
  bool AllChunks(KernelContext& context, const Predicate& holds) const {
    std::atomic<bool> all = true;
    ParallelRanges(context, needs_.nanoseconds, size_, [&](int64_t begin, int64_t end, std::byte*) {
      for (; begin < end; begin += kPassChunk) {
        if (!holds(begin, std::min(kPassChunk, end - begin)))
          return all.store(false, std::memory_order_relaxed);
      }
    });
    return all.load(std::memory_order_relaxed);
  }

  PrimitiveCall call_;
  OrderFunctions functions_;
  int64_t size_;
};

class IotaKernel final : public PassKernel {
 public:
  explicit IotaKernel(const PrimitiveCall& call)
      : PassKernel(call, call.output(), frozen::kCopiedByteNanoseconds) {}

  void Run(const Buffers& buffers, KernelContext& context) const override {
    ParallelRanges(context, needs_.nanoseconds, size_, [&](int64_t begin, int64_t end, std::byte*) {
      functions_.iota(begin, end, FirstByte(buffers, call_.output()));
    });
  }
};

// Each task counts its share of the mask, which tells the next where its rows of coordinates start.
class FindTrueKernel final : public PassKernel {
 public:
  explicit FindTrueKernel(const PrimitiveCall& call)
      : PassKernel(call, call.inputs[0], frozen::kReferenceElementNanoseconds) {}

  void Run(const Buffers& buffers, KernelContext& context) const override {
    constexpr int64_t kMostTasks = 64;
    const uint8_t* const flags = buffers.Get<uint8_t>(call_.inputs[0]);
    const std::span out(buffers.Get<int64_t>(call_.output()), call_.output().size());
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, kMostTasks);
    const auto start = [&](int64_t task) { return size_ * task / tasks; };
    std::array<int64_t, kMostTasks + 1> written = {};
    context.ParallelFor(tasks, [&](int64_t task, KernelContext&) {
      written[task + 1] =
          functions_.count_true(flags + start(task), start(task + 1) - start(task)) *
          call_.inputs[0].layout.rank();
    });
    for (int64_t task = 0; task < tasks; ++task)
      written[task + 1] = std::min(written[task] + written[task + 1], std::ssize(out));
    context.ParallelFor(tasks, [&](int64_t task, KernelContext&) {
      Find(flags, start(task), start(task + 1), out.data() + written[task],
           out.data() + written[task + 1]);
    });
    std::ranges::fill(out.subspan(written[tasks]), 0);
  }

 private:
  void Find(const uint8_t* flags, int64_t begin, int64_t end, int64_t* out, int64_t* stop) const {
    const Shape& shape = call_.inputs[0].shape();
    const int last = shape.rank() - 1;
    const int64_t width = shape[last];
    std::array<int64_t, kPassChunk> found;
    for (int64_t row_start = 0, row_end = 0; begin < end && out < stop; begin += kPassChunk) {
      const int64_t size = std::min(kPassChunk, end - begin);
      int64_t count = 0;
#pragma GCC unroll 4
      for (int64_t i = begin; i < begin + size; ++i) {
        found[count] = i;
        count += flags[i] != 0;
      }
      count = std::min(count, (stop - out) / (last + 1));
      if (last == 0) {
        out = std::copy_n(found.begin(), count, out);
        continue;
      }
      // Within a row, only the last coordinate changes.
      for (const int64_t position : std::span(found).first(count)) {
        if (position < row_end) {
          for (int axis = 0; axis < last; ++axis) out[axis] = out[axis - last - 1];
        } else {
          int64_t row = position / width;
          row_start = row * width;
          row_end = row_start + width;
          for (int axis = last - 1; axis > 0; row /= shape[axis--]) out[axis] = row % shape[axis];
          out[0] = row;
        }
        out[last] = position - row_start;
        out += last + 1;
      }
    }
  }
};

// The checks only find out quickly that all is well. Otherwise the reference kernel decides, and
// words the error.

class CheckIndexKernel final : public PassKernel {
 public:
  explicit CheckIndexKernel(const PrimitiveCall& call)
      : PassKernel(call, call.output(), frozen::kCopiedByteNanoseconds),
        allowed_(call.attrs.Get<Ints>("allow")),
        inclusive_(call.attrs.Bool("inclusive")),
        is_dense_(call.inputs[0].layout.IsDense()) {}

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const Operand& input = call_.inputs[0];
    const Operand& output = call_.output();
    if (!is_dense_) {
      CopyStrided(input.dtype, buffers[input.buffer], input.layout, buffers[output.buffer],
                  output.layout);
    }
    int64_t* const out = buffers.Get<int64_t>(output);
    const int64_t* const indices = is_dense_ ? buffers.Get<int64_t>(input) : out;
    const int64_t end = *buffers.Get<int64_t>(call_.inputs[1]) + inclusive_;
    const auto is_valid = [&](int64_t index) {
      return (index >= 0 && index < end) || std::ranges::count(allowed_, index) > 0;
    };
    const bool valid = AllChunks(context, [&](int64_t begin, int64_t count) {
      const int64_t* const chunk = indices + begin;
      if (indices != out) std::copy_n(chunk, count, out + begin);
      return functions_.all_below(chunk, count, end) || std::all_of(chunk, chunk + count, is_valid);
    });
    if (!valid) FailAsReference(buffers);
  }

  bool CanOverwrite(int read, int written) const override {
    const Operand& input = call_.inputs[0];
    return read == input.buffer && read != call_.inputs[1].buffer && is_dense_ &&
           written == call_.output().buffer && input.layout.offset == call_.output().layout.offset;
  }

 private:
  void FailAsReference(const Buffers& buffers) const {
    const auto reference = MakeReferenceKernel(call_);
    const auto workspace = Allocate(reference->needs().workspace_bytes);
    KernelContext context;
    context.workspace = workspace.get();
    reference->Run(buffers, context);
  }

  Ints allowed_;
  bool inclusive_;
  bool is_dense_;
};

class CheckFiniteKernel final : public PassKernel {
 public:
  explicit CheckFiniteKernel(const PrimitiveCall& call)
      : PassKernel(call, call.inputs[0], frozen::kStreamedByteNanoseconds),
        reference_(MakeReferenceKernel(call)) {
    needs_.workspace_bytes = reference_->needs().workspace_bytes;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const Operand& x = call_.inputs[0];
    const bool finite =
        x.layout.IsDense() && AllChunks(context, [&](int64_t begin, int64_t count) {
          return functions_.all_finite(FirstByte(buffers, x) + begin * ItemSize(x.dtype), count);
        });
    if (!finite) return reference_->Run(buffers, context);
    *buffers.Get<bool>(call_.output()) = true;
  }

 private:
  std::unique_ptr<Kernel> reference_;
};

}  // namespace

std::unique_ptr<Kernel> MakeIotaKernel(const PrimitiveCall& call) {
  return std::make_unique<IotaKernel>(call);
}

std::unique_ptr<Kernel> MakeFindTrueKernel(const PrimitiveCall& call) {
  return std::make_unique<FindTrueKernel>(call);
}

std::unique_ptr<Kernel> MakeCheckIndexKernel(const PrimitiveCall& call) {
  return std::make_unique<CheckIndexKernel>(call);
}

std::unique_ptr<Kernel> MakeCheckFiniteKernel(const PrimitiveCall& call) {
  return std::make_unique<CheckFiniteKernel>(call);
}

}  // namespace oarlock::cpu
