// One pass adds each term to the tally of its element, and a second adds the tallies to the table.
#include "operators/cpu/scatter/tally_kernel.h"

#include <algorithm>
#include <array>
#include <utility>

#include "operators/cpu/scatter/index_numbers.h"
#include "operators/cpu/scatter/scatter_parts.h"
#include "operators/cpu/scatter/tally.h"

namespace oarlock::cpu {
namespace {

// A table of up to this many elements for each index has a tally for every element. Above that it
// is quicker to number the indices that occur.
constexpr int64_t kMostTalliesPerIndex = 12;

template <class T>
class TallyKernel final : public Kernel {
 public:
  explicit TallyKernel(const PrimitiveCall& call)
      : call_(call),
        parts_(call),
        count_(call.inputs[1].size()),
        table_rows_(call.output().shape()[0]),
        width_(parts_.width()),
        is_dense_(call.output().size() <= kMostTalliesPerIndex * count_),
        parent_bytes_(Tallier<T>::Bytes(count_ * width_)) {
    for (int64_t j = 0; j < width_; ++j) columns_[j] = parts_.columns().Locate(j);
    needs_ = parts_.needs();
    needs_.flops = static_cast<double>(count_ * width_);
    needs_.scratch_bytes = parent_bytes_;
    const int64_t size = call.output().size();
    constexpr int64_t kTallyBytes = sizeof(Tally<T>);
    if (is_dense_) {
      needs_.scratch_bytes += std::min(size, ScatterParts::kCachedElements) * kTallyBytes;
      if (size > ScatterParts::kCachedElements) needs_.workspace_bytes += size * kTallyBytes;
    } else {
      needs_.workspace_bytes = IndexNumbers::Words(count_, table_rows_) * int64_t{sizeof(int64_t)} +
                               count_ * width_ * kTallyBytes;
      needs_.uses_threads = false;
    }
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t* const indices = buffers.Get<int64_t>(call_.inputs[1]);
    const T* const rows = buffers.Get<T>(call_.inputs[2]);
    T* const table = buffers.Get<T>(call_.output());
    if (!is_dense_) return AddSparsely(indices, rows, table, context);
    std::byte* const workspace = context.workspace + parts_.needs().workspace_bytes;
    parts_.Share(indices, context, [&](const ScatterParts::Part& part, std::byte* scratch) {
      const int64_t first = part.begin * width_;
      const int64_t size = part.end * width_ - first;
      Tally<T>* const tallies = size <= ScatterParts::kCachedElements
                                    ? reinterpret_cast<Tally<T>*>(scratch + parent_bytes_)
                                    : reinterpret_cast<Tally<T>*>(workspace) + first;
      Tallier<T> tallier(scratch, call_.flushes);
      Tallier<T>::Clear(tallies, size);
      Count(part, rows, tallies, tallier,
            [begin = part.begin](int64_t index) { return index - begin; });
      tallier.Settle(tallies, size, table + first, 1, table + first);
    });
  }

 private:
  // `row_of` gives the row of `tallies` for an index.
  template <class RowOfIndex>
  void Count(const ScatterParts::Part& part, const T* rows, Tally<T>* tallies, Tallier<T>& tallier,
             RowOfIndex row_of) const {
    if (width_ == 1) {
      return parts_.ForEachRow(part, [=, &tallier](int64_t index, int64_t offset) {
        tallier.Add(tallies[row_of(index)], rows[offset]);
      });
    }
    parts_.ForEachRow(part, [&](int64_t index, int64_t offset) {
      Tally<T>* const row = tallies + row_of(index) * width_;
      for (int64_t j = 0; j < width_; ++j) tallier.Add(row[j], rows[offset + columns_[j]]);
    });
  }

  void AddSparsely(const int64_t* indices, const T* rows, T* table, KernelContext& context) const {
    auto* const words = reinterpret_cast<int64_t*>(context.workspace);
    auto* tallies = reinterpret_cast<Tally<T>*>(words + IndexNumbers::Words(count_, table_rows_));
    IndexNumbers numbers(count_, table_rows_, words);
    Tallier<T> tallier(context.scratch, call_.flushes);
    Tallier<T>::Clear(tallies, count_ * width_);
    Count({0, table_rows_, indices, nullptr}, rows, tallies, tallier,
          [&](int64_t index) { return numbers.NumberOf(index, [](int64_t) {}); });
    for (const int64_t index : numbers.distinct()) {
      T* const row = table + index * width_;
      tallier.Settle(std::exchange(tallies, tallies + width_), width_, row, 1, row);
    }
  }

  PrimitiveCall call_;
  ScatterParts parts_;
  int64_t count_;
  int64_t table_rows_;
  int64_t width_;
  bool is_dense_;
  int64_t parent_bytes_;
  std::array<int64_t, kNarrowRow> columns_ = {};
};

}  // namespace

std::unique_ptr<Kernel> MakeTallyKernel(const PrimitiveCall& call) {
  if (call.output().size() / call.output().shape()[0] > kNarrowRow ||
      call.inputs[2].size() > kMostTalliedTerms)
    return nullptr;
  return VisitFloat(call.output().dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
    return std::make_unique<TallyKernel<T>>(call);
  });
}

}  // namespace oarlock::cpu
