// The input rows are grouped by their index, in time that does not depend on the table's size. Each
// group is then summed by a tree reduction in a fixed order, and added to its row of the table
// once.
#include "operators/cpu/scatter_kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <utility>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/row_kernels.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock::cpu {
namespace {

// The columns that are summed at a time, so that the partial sums stay in L1.
constexpr int64_t kWidestPiece = 1024;
// Rows of up to this many elements are added more quickly than a vector step is called.
constexpr int64_t kNarrowRow = 4;
// The most elements of a table whose partial sums stay in L2.
constexpr int64_t kLargestTally = 1 << 14;

// Groups the positions of equal indices, in ascending order within each group. The data lives in
// the workspace.
class IndexGroups {
 public:
  IndexGroups(int64_t count, int64_t table_rows)
      : count_(count),
        table_rows_(table_rows),
        slots_(std::min(table_rows, static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * count)))) {}

  int64_t bytes() const { return (slots_ + 4 * count_ + 1) * int64_t{sizeof(int64_t)}; }

  struct Built {
    std::span<int64_t> indices;  // The table index that each group shares.
    int64_t* starts;             // Where each group starts in `positions`, followed by the end.
    int64_t* positions;
  };

  // Indices that are out of range are left out.
  Built Build(const int64_t* indices, std::byte* workspace) const {
    auto* const slots = reinterpret_cast<int64_t*>(workspace);
    int64_t* const group_of = slots + slots_;
    int64_t* const distinct = group_of + count_;
    int64_t* const positions = distinct + count_;
    int64_t* const starts = positions + count_;
    std::fill_n(slots, slots_, kNone);
    int64_t groups = 0;
    for (int64_t i = 0; i < count_; ++i) {
      group_of[i] = kNone;
      if (indices[i] < 0 || indices[i] >= table_rows_) continue;
      int64_t& group = slots[SlotOf(indices[i], slots, distinct)];
      if (group == kNone) {
        distinct[groups] = indices[i];
        starts[groups] = 0;
        group = groups++;
      }
      ++starts[group_of[i] = group];
    }
    starts[groups] = 0;
    for (int64_t group = 0; group < groups; ++group) starts[group + 1] += starts[group];
    for (int64_t i = count_ - 1; i >= 0; --i) {
      if (group_of[i] != kNone) positions[--starts[group_of[i]]] = i;
    }
    return {{distinct, static_cast<size_t>(groups)}, starts, positions};
  }

 private:
  static constexpr int64_t kNone = -1;

  // A small table has a slot for each row. A large one has a hash table that is at most half full.
  int64_t SlotOf(int64_t index, const int64_t* slots, const int64_t* distinct) const {
    if (slots_ == table_rows_) return index;
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    auto slot =
        static_cast<int64_t>(index * kGoldenRatio >> (64 - std::countr_zero<uint64_t>(slots_)));
    while (slots[slot] != kNone && distinct[slots[slot]] != index) slot = (slot + 1) & (slots_ - 1);
    return slot;
  }

  int64_t count_;
  int64_t table_rows_;
  int64_t slots_;
};

class ScatterAddKernel final : public Kernel {
 public:
  ScatterAddKernel(const PrimitiveCall& call, Table rows, VectorFunction add)
      : call_(call),
        item_size_(ItemSize(call.output().dtype)),
        groups_(call.inputs[1].size(), call.output().shape()[0]),
        rows_(std::move(rows)),
        add_{add, 0, false, {{{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}}},
        copy_{LibraryFor(call.isa).find(
                  {ElementwiseOp::kCopy, call.output().dtype, call.output().dtype}),
              0,
              false,
              {{{0, 0, 1}, {1, 0, rows_.column_stride}}}},
        piece_bytes_(RoundUp(std::min(rows_.columns, kWidestPiece) * item_size_, kAlignment)) {
    const int64_t count = call.inputs[1].size();
    int64_t levels = 2;
    for (int64_t terms = frozen::kScatterFanIn; terms < count; terms *= frozen::kScatterFanIn)
      ++levels;
    needs_.scratch_bytes = levels * piece_bytes_;
    needs_.workspace_bytes = groups_.bytes();
    needs_.flops = static_cast<double>(call.inputs[2].size());
    needs_.nanoseconds = MovingTime(call.inputs[2], count);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    std::byte* const rows = FirstByte(buffers, call_.inputs[2]);
    std::byte* const table = FirstByte(buffers, call_.output());
    const int64_t width = rows_.columns;
    const auto groups = groups_.Build(buffers.Get<int64_t>(call_.inputs[1]), context.workspace);
    // A task takes the groups that start in its share of the positions.
    const std::span<int64_t> starts(groups.starts, groups.indices.size());
    ParallelRanges(context, MovingTime(call_.inputs[2], call_.inputs[1].size()),
                   groups.starts[starts.size()],
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (auto group = std::ranges::lower_bound(starts, begin) - starts.begin();
                          groups.starts[group] < end; ++group) {
                       const std::span positions(groups.positions + starts[group],
                                                 groups.positions + groups.starts[group + 1]);
                       for (int64_t column = 0; column < width; column += kWidestPiece) {
                         const Piece piece{rows + column * rows_.column_stride * item_size_,
                                           std::min(kWidestPiece, width - column)};
                         std::byte* const target =
                             table + (groups.indices[group] * width + column) * item_size_;
                         Add(target, target, Sum(positions, piece, scratch), piece);
                       }
                     }
                   });
  }

 private:
  // A range of columns of the input rows.
  struct Piece {
    std::byte* rows;
    int64_t columns;
  };

  void Add(std::byte* to, std::byte* a, std::byte* b, const Piece& piece) const {
    const std::array pointers = {to, a, b};
    add_.function(add_, pointers.data(), 1, piece.columns);
  }

  // Sums the rows at `positions` and returns the address of the sum. That is `scratch`, except that
  // a single dense row is returned in place.
  std::byte* Sum(std::span<const int64_t> positions, const Piece& piece, std::byte* scratch) const {
    if (positions.size() == 1) {
      std::byte* const row = piece.rows + rows_.rows.Locate(positions[0]) * item_size_;
      if (rows_.column_stride == 1) return row;
      const std::array pointers = {scratch, row};
      copy_.function(copy_, pointers.data(), 1, piece.columns);
      return scratch;
    }
    if (piece.columns <= kNarrowRow && std::ssize(positions) <= frozen::kScatterFanIn &&
        IsFloat(call_.output().dtype) && rows_.rows.rank() == 1)
      return SumNarrowRows(positions, piece, scratch);
    size_t part = 1;
    while (part * frozen::kScatterFanIn < positions.size()) part *= frozen::kScatterFanIn;
    std::byte* sum = Sum(positions.first(part), piece, scratch);
    for (size_t first = part; first < positions.size(); first += part) {
      const auto next = positions.subspan(first, std::min(part, positions.size() - first));
      Add(scratch, std::exchange(sum, scratch), Sum(next, piece, scratch + piece_bytes_), piece);
    }
    return sum;
  }

  std::byte* SumNarrowRows(std::span<const int64_t> positions, const Piece& piece,
                           std::byte* scratch) const {
    VisitFloat(call_.output().dtype, [&]<class T>(T) {
      const int64_t stride = rows_.rows.strides[0];
      for (int64_t j = 0; j < piece.columns; ++j) {
        const T* const column = reinterpret_cast<const T*>(piece.rows) + j * rows_.column_stride;
        T sum = column[positions[0] * stride];
        for (const int64_t position : positions.subspan(1)) sum += column[position * stride];
        reinterpret_cast<T*>(scratch)[j] = sum;
      }
    });
    return scratch;
  }

  PrimitiveCall call_;
  int64_t item_size_;
  IndexGroups groups_;
  Table rows_;
  VectorStep add_;
  VectorStep copy_;
  int64_t piece_bytes_;
};

// For many single elements and a small table, as in a histogram. It adds in the order of the tree
// above, but in one pass: each element of the table has a partial sum for each level of its tree.
template <class T>
class TallyKernel final : public Kernel {
 public:
  TallyKernel(const PrimitiveCall& call, int64_t stride)
      : call_(call), stride_(stride), size_(call.output().size()) {
    for (int64_t count = call.inputs[1].size(); count >= kFanIn; count /= kFanIn) ++levels_;
    needs_.scratch_bytes = size_ * int64_t{sizeof(Tally)} + size_ * levels_ * int64_t{sizeof(T)};
    needs_.flops = static_cast<double>(call.inputs[1].size());
    needs_.nanoseconds = MovingTime(call.inputs[2], call.inputs[1].size());
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t size = size_;
    auto* const tallies = reinterpret_cast<Tally*>(context.scratch);
    T* const upper = reinterpret_cast<T*>(tallies + size);
    std::fill_n(tallies, size, Tally{0, kNothing});
    std::fill_n(upper, size * levels_, kNothing);
    const T* term = buffers.Get<T>(call_.inputs[2]);
    const std::span indices(buffers.Get<int64_t>(call_.inputs[1]), call_.inputs[1].size());
    for (const int64_t stride = stride_; const int64_t index : indices) {
      const T x = *std::exchange(term, term + stride);
      if (index < 0 || index >= size) continue;
      Tally& tally = tallies[index];
      tally.sum += x;
      T* below = &tally.sum;
      T* above = upper + index * levels_;
      for (uint64_t count = ++tally.count; count % kFanIn == 0; count /= kFanIn, below = above++)
        *above += std::exchange(*below, kNothing);
    }
    T* const table = buffers.Get<T>(call_.output());
    for (int64_t index = 0; index < size; ++index) {
      T sum = tallies[index].sum;
      for (int64_t level = 0; level < levels_; ++level) sum = upper[index * levels_ + level] + sum;
      if (tallies[index].count > 0) table[index] += sum;
    }
  }

 private:
  static constexpr int64_t kFanIn = frozen::kScatterFanIn;
  static constexpr T kNothing = static_cast<T>(-0.0);

  struct Tally {
    uint64_t count;
    T sum;  // Of the lowest level.
  };

  PrimitiveCall call_;
  int64_t stride_;
  int64_t size_;
  int64_t levels_ = 0;  // Above the lowest.
};

}  // namespace

std::unique_ptr<Kernel> MakeScatterAddKernel(const PrimitiveCall& call) {
  if (call.inputs[1].size() == 0 || !call.inputs[1].layout.IsDense() ||
      !call.output().layout.IsDense())
    return nullptr;
  const auto rows = AsTable(call.inputs[2].layout, call.inputs[1].size());
  const VectorFunction add =
      LibraryFor(call.isa).find({ElementwiseOp::kAdd, call.output().dtype, call.output().dtype});
  if (!rows || add == nullptr) return nullptr;
  const int64_t size = call.output().size();
  if (rows->columns == 1 && rows->rows.rank() == 1 && ItemSize(call.output().dtype) > 1 &&
      size <= std::min(call.inputs[1].size(), kLargestTally)) {
    return VisitDType(call.output().dtype, [&]<class T>(T) -> std::unique_ptr<Kernel> {
      if constexpr (sizeof(T) > 1)
        return std::make_unique<TallyKernel<T>>(call, rows->rows.strides[0]);
      return nullptr;
    });
  }
  return std::make_unique<ScatterAddKernel>(call, *rows, add);
}

}  // namespace oarlock::cpu
