#include "operators/cpu/order/line_kernels.h"

#include <algorithm>
#include <limits>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"

namespace oarlock::cpu {
namespace {

// Sees its first input as [outer, length, inner], and so as outer * inner lines.
class LineKernel : public Kernel {
 protected:
  explicit LineKernel(const PrimitiveCall& call)
      : call_(call),
        functions_(OrderFunctionsFor(call.isa, call.inputs[0].dtype)),
        item_size_(ItemSize(call.inputs[0].dtype)) {
    const Shape& shape = call.inputs[0].shape();
    const int axis = call.attrs.Axis("axis", shape.rank());
    length_ = shape[axis];
    inner_ = shape.Count(axis + 1, shape.rank());
    lines_ = shape.Count() / length_;
    needs_.nanoseconds = frozen::kReferenceElementNanoseconds * static_cast<double>(shape.Count());
    needs_.uses_threads =
        lines_ > 1 && needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  // Calls `work(line, offset, lines)` for runs of lines that cover [begin, end). `offset` is that
  // of the first element of `line`.
  template <class Work>
  void ForRuns(int64_t begin, int64_t end, const Work& work) const {
    if (inner_ == 1) return work(begin, begin * length_, Lines{end - begin, length_, 1, length_});
    while (begin < end) {
      const int64_t column = begin % inner_;
      const int64_t count = std::min({end - begin, inner_ - column, Lines::kMostColumns});
      work(begin, (begin - column) * length_ + column, Lines{count, length_, inner_, 1});
      begin += count;
    }
  }

  // The same for all lines, in parallel.
  template <class Work>
  void ShareLines(KernelContext& context, const Work& work) const {
    // Columns are cut at whole cache lines, and into few strips, since memory is read fastest in
    // long runs.
    constexpr int64_t kColumnUnit = 16;
    const int64_t unit = std::min(inner_, kColumnUnit);
    const int64_t units = CeilDiv(lines_, unit);
    const int64_t strips =
        std::max<int64_t>(context.threads, lines_ / std::min(inner_, Lines::kMostColumns));
    const int64_t tasks = context.TasksFor(needs_.nanoseconds, std::min(units, strips));
    context.ParallelFor(tasks, [&](int64_t task, KernelContext&) {
      ForRuns(units * task / tasks * unit, std::min(units * (task + 1) / tasks * unit, lines_),
              work);
    });
  }

  PrimitiveCall call_;
  OrderFunctions functions_;
  int64_t item_size_;
  int64_t length_;
  int64_t inner_;
  int64_t lines_;
};

class ArgMaxKernel final : public LineKernel {
 public:
  explicit ArgMaxKernel(const PrimitiveCall& call)
      : LineKernel(call), cuts_lines_(lines_ < kFewLines && length_ >= kLongLine) {
    if (!cuts_lines_) return;
    needs_.workspace_bytes = kPieces * lines_ * int64_t{sizeof(int64_t)};
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const std::byte* const x = FirstByte(buffers, call_.inputs[0]);
    int64_t* const positions = buffers.Get<int64_t>(call_.output());
    if (cuts_lines_) return RunInPieces(x, positions, context);
    ShareLines(context, [&](int64_t line, int64_t offset, const Lines& lines) {
      functions_.argmax(x + offset * item_size_, lines, positions + line);
    });
  }

 private:
  // A few long lines are cut into pieces, so that threads can share them.
  static constexpr int64_t kFewLines = 32;
  static constexpr int64_t kLongLine = 1 << 14;
  static constexpr int64_t kPieces = 16;

  int64_t StartOf(int64_t piece) const { return length_ * piece / kPieces; }

  void RunInPieces(const std::byte* x, int64_t* positions, KernelContext& context) const {
    auto* const found = reinterpret_cast<int64_t*>(context.workspace);
    ParallelRanges(context, needs_.nanoseconds, kPieces, [&](int64_t begin, int64_t end, auto) {
      for (int64_t piece = begin; piece < end; ++piece) {
        ForRuns(0, lines_, [&](int64_t line, int64_t offset, Lines lines) {
          lines.length = StartOf(piece + 1) - StartOf(piece);
          functions_.argmax(x + (offset + StartOf(piece) * inner_) * item_size_, lines,
                            found + piece * lines_ + line);
        });
      }
    });
    for (int64_t line = 0; line < lines_; ++line) {
      const int64_t offset = line / inner_ * inner_ * length_ + line % inner_;
      const auto key = [&](int64_t position) {
        return functions_.key_range(x + (offset + position * inner_) * item_size_, 1).least;
      };
      positions[line] = found[line];
      for (int64_t piece = 1; piece < kPieces; ++piece) {
        const int64_t rival = StartOf(piece) + found[piece * lines_ + line];
        if (key(rival) > key(positions[line])) positions[line] = rival;
      }
    }
  }

  bool cuts_lines_;
};

class RecurrenceKernel final : public LineKernel {
 public:
  RecurrenceKernel(const PrimitiveCall& call, Recurrence recurrence)
      : LineKernel(call), recurrence_(recurrence) {}

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const std::byte* const terms = FirstByte(buffers, call_.inputs.front());
    const std::byte* const factors = FirstByte(buffers, call_.inputs.back());
    std::byte* const y = FirstByte(buffers, call_.output());
    ShareLines(context, [&](int64_t line, int64_t offset, const Lines& lines) {
      functions_.recur(recurrence_, terms + offset * item_size_, factors + offset * item_size_,
                       lines,
                       y + (recurrence_ == Recurrence::kProduct ? line : offset) * item_size_);
    });
  }

 private:
  Recurrence recurrence_;
};

}  // namespace

std::unique_ptr<Kernel> MakeArgMaxKernel(const PrimitiveCall& call) {
  if (call.inputs[0].size() / call.output().size() > std::numeric_limits<int32_t>::max())
    return nullptr;
  return std::make_unique<ArgMaxKernel>(call);
}

std::unique_ptr<Kernel> MakeRecurrenceKernel(const PrimitiveCall& call, Recurrence recurrence) {
  return std::make_unique<RecurrenceKernel>(call, recurrence);
}

}  // namespace oarlock::cpu
