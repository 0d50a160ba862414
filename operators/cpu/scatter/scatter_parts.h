// Shares a scatter among threads. Each task owns a part of the table, and visits the rows that go
// there in order, so the split cannot change a result.
//
// That pays if a task need not read every index. So the indices are taken in blocks, and a part
// skips the blocks whose range lies outside it. Indices along a last axis, from a mask or of sorted
// segments allow that. With other indices, only wide rows are worth sharing.
#pragma once

#include <algorithm>
#include <cstdint>

#include "framework/program/kernel.h"
#include "operators/cpu/order/order_library.h"

namespace oarlock::cpu {

// Rows of up to this many elements are combined more quickly than a vector step is called.
inline constexpr int64_t kNarrowRow = 8;

// Calls `visit(i, offset)` for the elements [begin, end) of a collapsed layout.
template <class Visit>
[[gnu::always_inline]] inline void ForEachOffset(const Layout& layout, int64_t begin, int64_t end,
                                                 const Visit& visit) {
  const int64_t stride = layout.rank() == 0 ? 0 : layout.strides.back();
  const bool is_even = layout.rank() <= 1;
  while (begin < end) {
    const int64_t stop =
        is_even ? end : std::min(end, (begin / layout.shape.back() + 1) * layout.shape.back());
#pragma GCC unroll 2
    for (int64_t offset = is_even ? begin * stride : layout.Locate(begin); begin < stop;
         ++begin, offset += stride) {
      visit(begin, offset);
    }
  }
}

class ScatterParts {
 public:
  // The elements of a part that is sure to stay in L2, with a partial sum for each.
  static constexpr int64_t kCachedElements = 1 << 14;

  // The table's rows [begin, end).
  struct Part {
    int64_t begin;
    int64_t end;
    const int64_t* indices;
    const KeyRange* ranges;  // Of each block, or null if all must be read.
  };

  explicit ScatterParts(const PrimitiveCall& call);

  // The workspace that it needs is the first part of the kernel's.
  Kernel::Needs needs() const;
  int64_t width() const { return width_; }
  // The layout of one of the new rows.
  const Layout& columns() const { return columns_; }

  // Calls `work(part, scratch)` for parts that cover the table, in parallel.
  template <class Work>
  void Share(const int64_t* indices, KernelContext& context, const Work& work) const {
    const Split split = SplitFor(indices, context);
    const int64_t parts = CeilDiv(table_rows_, split.rows);
    context.ParallelFor(parts, [&](int64_t part, KernelContext& own) {
      const int64_t end = std::min((part + 1) * split.rows, table_rows_);
      work(Part{part * split.rows, end, indices, split.ranges}, own.scratch);
    });
  }

  // Calls `visit(index, offset)` for each new row that belongs to the part.
  template <class Visit>
  [[gnu::flatten]] void ForEachRow(const Part& part, Visit visit) const {
    const int64_t begin = part.begin;
    const uint64_t size = part.end - begin;
    const int64_t* const indices = part.indices;
    const KeyRange* const ranges = part.ranges;
    const int64_t block = ranges == nullptr ? count_ : block_;
    for (int64_t first = 0, number = 0; first < count_; first += block, ++number) {
      if (ranges != nullptr &&
          (ranges[number].greatest < begin || ranges[number].least >= part.end))
        continue;
      ForEachOffset(rows_, first, std::min(first + block, count_), [=](int64_t i, int64_t offset) {
        if (static_cast<uint64_t>(indices[i] - begin) < size) visit(indices[i], offset);
      });
    }
  }

 private:
  struct Split {
    int64_t rows;  // In each part.
    const KeyRange* ranges;
  };

  Split SplitFor(const int64_t* indices, KernelContext& context) const;

  int64_t count_;
  int64_t table_rows_;
  int64_t width_;
  int64_t block_;
  Layout rows_;
  Layout columns_;
  double nanoseconds_;
  decltype(OrderFunctions::key_range) key_range_;
};

}  // namespace oarlock::cpu
