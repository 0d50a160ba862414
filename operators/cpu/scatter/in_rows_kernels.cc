// Each index is resolved, checked and used in one pass, while its row is in the cache.
#include "operators/cpu/scatter/in_rows_kernels.h"

#include <algorithm>
#include <atomic>
#include <vector>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/scatter/tally.h"
#include "operators/tensor/index.h"

namespace oarlock::cpu {
namespace {

template <class T>
struct StridedRow {
  const T* first;
  int64_t stride;

  T operator[](int64_t i) const { return first[i * stride]; }
};

// Calls `visit(i, position)` for the indices [begin, end). Returns false if one is out of range.
template <class Visit>
bool VisitPositions(StridedRow<int64_t> indices, int64_t begin, int64_t end, uint64_t size,
                    Visit visit) {
#pragma GCC unroll 4
  for (int64_t i = begin; i < end; ++i) {
    uint64_t position = indices[i];
    if (position >= size) [[unlikely]] {
      position += size;
      if (indices[i] >= 0 || position >= size) return false;
    }
    visit(i, position);
  }
  return true;
}

// The first input is x, and the last holds the indices.
class InRowsKernel : public Kernel {
 protected:
  explicit InRowsKernel(const PrimitiveCall& call)
      : call_(call),
        size_(call.inputs.front().shape().back()),
        count_(call.inputs.back().shape().back()),
        rows_(call.inputs.back().size() / count_) {
    for (const Operand& input : call.inputs)
      starts_.push_back(input.layout.Collapse(0, input.layout.rank() - 1));
    needs_.nanoseconds = frozen::kReferenceElementNanoseconds *
                         static_cast<double>(call.inputs.back().size() + call.output().size());
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  template <class T>
  StridedRow<T> RowOf(const Buffers& buffers, size_t input, int64_t row) const {
    const Operand& operand = call_.inputs[input];
    return {buffers.Get<T>(operand) + starts_[input].Locate(row), operand.layout.strides.back()};
  }

  StridedRow<int64_t> IndicesOf(const Buffers& buffers, int64_t row) const {
    return RowOf<int64_t>(buffers, call_.inputs.size() - 1, row);
  }

  // Calls `work(begin, end, scratch)` for ranges of [0, count), and fails for the first index that
  // is out of range if any call returns false.
  template <class Work>
  void Share(const Buffers& buffers, KernelContext& context, int64_t count,
             const Work& work) const {
    std::atomic<bool> valid = true;
    ParallelRanges(context, needs_.nanoseconds, count,
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     if (!work(begin, end, scratch)) valid.store(false, std::memory_order_relaxed);
                   });
    for (int64_t row = 0; !valid.load(std::memory_order_relaxed) && row < rows_; ++row) {
      const StridedRow<int64_t> indices = IndicesOf(buffers, row);
      for (int64_t i = 0; i < count_; ++i) {
        if (indices[i] >= -size_ && indices[i] < size_) continue;
        FailForIndex("index", indices[i], size_,
                     StepOf(row * count_, call_.inputs.back().shape(), call_.attrs));
      }
    }
  }

  PrimitiveCall call_;
  int64_t size_;   // Of a row of x.
  int64_t count_;  // The indices in a row.
  int64_t rows_;
  std::vector<Layout> starts_;  // Of each input's rows.
};

template <class T>
class TakeInRowsKernel final : public InRowsKernel {
 public:
  explicit TakeInRowsKernel(const PrimitiveCall& call) : InRowsKernel(call) {}

  void Run(const Buffers& buffers, KernelContext& context) const override {
    Share(buffers, context, rows_ * count_, [&](int64_t begin, int64_t end, std::byte*) {
      for (int64_t row = begin / count_, start = row * count_; start < end;
           ++row, start += count_) {
        const StridedRow<T> x = RowOf<T>(buffers, 0, row);
        T* const out = buffers.Get<T>(call_.output()) + start;
        if (!VisitPositions(IndicesOf(buffers, row), std::max<int64_t>(begin - start, 0),
                            std::min(end - start, count_), size_,
                            [=](int64_t i, int64_t position) { out[i] = x[position]; }))
          return false;
      }
      return true;
    });
  }
};

template <class T>
class PutInRowsKernel final : public InRowsKernel {
 public:
  explicit PutInRowsKernel(const PrimitiveCall& call)
      : InRowsKernel(call), adds_(call.attrs.Bool("add")) {
    needs_.uses_threads &= rows_ > 1;
    if (adds_ && std::is_floating_point_v<T>)
      needs_.scratch_bytes = size_ * int64_t{sizeof(Tally<T>)} + Tallier<T>::Bytes(count_);
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    Share(buffers, context, rows_, [&](int64_t begin, int64_t end, std::byte* scratch) {
      for (int64_t row = begin; row < end; ++row) {
        if (!PutRow(RowOf<T>(buffers, 0, row), RowOf<T>(buffers, 1, row), IndicesOf(buffers, row),
                    buffers.Get<T>(call_.output()) + row * size_, scratch))
          return false;
      }
      return true;
    });
  }

 private:
  bool PutRow(StridedRow<T> x, StridedRow<T> values, StridedRow<int64_t> indices, T* out,
              std::byte* scratch) const {
    const auto each = [&](auto visit) { return VisitPositions(indices, 0, count_, size_, visit); };
    if constexpr (std::is_floating_point_v<T>) {
      if (adds_) {
        auto* const tallies = reinterpret_cast<Tally<T>*>(scratch);
        Tallier<T> tallier(scratch + size_ * sizeof(Tally<T>), call_.flushes);
        Tallier<T>::Clear(tallies, size_);
        const bool valid =
            each([=, &tallier](int64_t i, int64_t at) { tallier.Add(tallies[at], values[i]); });
        tallier.Settle(tallies, size_, x.first, x.stride, out);
        return valid;
      }
    }
    if (x.stride == 1) {
      std::copy_n(x.first, size_, out);
    } else {
      for (int64_t i = 0, size = size_; i < size; ++i) out[i] = x[i];
    }
    if (adds_)
      return each([=](int64_t i, int64_t at) { out[at] = static_cast<T>(out[at] + values[i]); });
    return each([=](int64_t i, int64_t at) { out[at] = values[i]; });
  }

  bool adds_;
};

template <template <class> class Typed>
std::unique_ptr<Kernel> MakeForType(const PrimitiveCall& call) {
  return VisitDType(call.output().dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<Typed<std::conditional_t<sizeof(T) == 1, uint8_t, T>>>(call);
  });
}

}  // namespace

std::unique_ptr<Kernel> MakeTakeInRowsKernel(const PrimitiveCall& call) {
  return MakeForType<TakeInRowsKernel>(call);
}

std::unique_ptr<Kernel> MakePutInRowsKernel(const PrimitiveCall& call) {
  return MakeForType<PutInRowsKernel>(call);
}

}  // namespace oarlock::cpu
