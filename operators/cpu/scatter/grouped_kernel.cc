// The input rows are grouped by their index, in time that does not depend on the table's size. Each
// group is then summed by a tree reduction in a fixed order, and added to its row of the table
// once.
#include "operators/cpu/scatter/grouped_kernel.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/row_kernels.h"
#include "operators/cpu/scatter/index_numbers.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/fusion/tile_rules.h"

namespace oarlock::cpu {
namespace {

// The columns that are summed at a time, so that the partial sums stay in L1.
constexpr int64_t kWidestPiece = 1024;
// Which row is prefetched, and how much of it.
constexpr int64_t kRowsAhead = 12;
constexpr int64_t kBytesAhead = 256;

// From this many indices and rows of the table on, the indices are first dealt into buckets, which
// threads group separately and in their own caches.
constexpr int64_t kFewestBucketed = 8192;
constexpr int kBucketBits = 6;
constexpr int64_t kBuckets = 1 << kBucketBits;

// The positions of equal keys, in ascending order within each group.
struct IndexGroups {
  static int64_t Words(int64_t count, int64_t limit) {
    return IndexNumbers::Words(count, limit) + 3 * count + 1;
  }

  // Keys outside [0, limit) are left out.
  IndexGroups(std::span<const int64_t> keys, int64_t limit, int64_t* memory)
      : positions(memory), starts(memory + keys.size()) {
    constexpr int64_t kNone = -1;
    const int64_t count = std::ssize(keys);
    int64_t* const group_of = starts + count + 1;
    IndexNumbers numbers(count, limit, group_of + count);
    for (int64_t i = 0; i < count; ++i) {
      group_of[i] = kNone;
      if (keys[i] < 0 || keys[i] >= limit) continue;
      ++starts[group_of[i] = numbers.NumberOf(keys[i], [&](int64_t group) { starts[group] = 0; })];
    }
    size = std::ssize(numbers.distinct());
    starts[size] = 0;
    for (int64_t group = 0; group < size; ++group) starts[group + 1] += starts[group];
    for (int64_t i = count - 1; i >= 0; --i) {
      if (group_of[i] != kNone) positions[--starts[group_of[i]]] = i;
    }
  }

  std::span<const int64_t> operator[](int64_t group) const {
    return {positions + starts[group], positions + starts[group + 1]};
  }

  int64_t* positions;
  int64_t* starts;  // Where each group starts in `positions`, followed by the end.
  int64_t size;
};

class GroupedKernel final : public Kernel {
 public:
  GroupedKernel(const PrimitiveCall& call, Table rows)
      : call_(call),
        item_size_(ItemSize(call.output().dtype)),
        count_(call.inputs[1].size()),
        table_rows_(call.output().shape()[0]),
        has_buckets_(std::min(count_, table_rows_) >= kFewestBucketed),
        rows_(std::move(rows)),
        add_{Find(ElementwiseOp::kAdd), 0, false, {{{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}}},
        copy_{Find(ElementwiseOp::kCopy), 0, false, {{{0, 0, 1}, {1, 0, rows_.column_stride}}}},
        piece_bytes_(RoundUp(std::min(rows_.columns, kWidestPiece) * item_size_, kAlignment)) {
    int64_t levels = 2;
    for (int64_t terms = frozen::kScatterFanIn; terms < count_; terms *= frozen::kScatterFanIn)
      ++levels;
    needs_.scratch_bytes = levels * piece_bytes_;
    const int64_t words = has_buckets_ ? 2 * count_ + WordsBefore(kBuckets, count_)
                                       : IndexGroups::Words(count_, table_rows_);
    needs_.workspace_bytes = words * int64_t{sizeof(int64_t)};
    needs_.flops = static_cast<double>(call.inputs[2].size());
    needs_.nanoseconds = MovingTime(call.inputs[2], count_);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const std::span<const int64_t> indices(buffers.Get<int64_t>(call_.inputs[1]), count_);
    if (has_buckets_) return RunInBuckets(buffers, indices, context);
    const IndexGroups groups(indices, table_rows_, reinterpret_cast<int64_t*>(context.workspace));
    // A task takes the groups that start in its share of the positions.
    const std::span<int64_t> starts(groups.starts, groups.size);
    ParallelRanges(context, needs_.nanoseconds, groups.starts[groups.size],
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     const auto first = std::ranges::lower_bound(starts, begin) - starts.begin();
                     const auto last = std::ranges::lower_bound(starts, end) - starts.begin();
                     AddGroups(buffers, groups, first, last, scratch);
                   });
  }

 private:
  // A range of columns of the input rows.
  struct Piece {
    std::byte* rows;
    int64_t columns;
    const int64_t* last_position;  // That the task will read.
  };

  VectorFunction Find(ElementwiseOp op) const {
    return LibraryFor(call_.isa).find({op, call_.output().dtype, call_.output().dtype});
  }

  // Within a bucket, an index is known by its upper bits. They are mixed into the choice of the
  // bucket, so that indices with a common stride spread too.
  static int64_t BucketOf(int64_t index) {
    const uint64_t mixed = (index >> kBucketBits) * IndexNumbers::kGoldenRatio >> 32;
    return static_cast<int64_t>((index ^ mixed) % kBuckets);
  }

  int64_t key_limit() const { return CeilDiv(table_rows_, kBuckets); }

  // A bound on the memory for the groups of the first buckets, which hold `count` indices.
  int64_t WordsBefore(int64_t buckets, int64_t count) const {
    return 4 * count + 2 * buckets +
           (table_rows_ <= 4 * count_ ? buckets * key_limit() : 4 * count);
  }

  void RunInBuckets(const Buffers& buffers, std::span<const int64_t> indices,
                    KernelContext& context) const {
    auto* const keys = reinterpret_cast<int64_t*>(context.workspace);
    int64_t* const sources = keys + count_;
    const auto is_inside = [rows = table_rows_](int64_t index) {
      return index >= 0 && index < rows;
    };
    std::array<int64_t, kBuckets + 1> starts = {};
    for (const int64_t index : indices) starts[BucketOf(index)] += is_inside(index);
    for (int64_t bucket = 0; bucket < kBuckets; ++bucket) starts[bucket + 1] += starts[bucket];
    for (int64_t i = count_ - 1; i >= 0; --i) {
      const int64_t index = indices[i];
      if (!is_inside(index)) continue;
      const int64_t place = --starts[BucketOf(index)];
      keys[place] = index >> kBucketBits;
      sources[place] = i;
    }
    context.ParallelFor(kBuckets, [&](int64_t bucket, KernelContext& own) {
      const int64_t start = starts[bucket];
      const IndexGroups groups({keys + start, keys + starts[bucket + 1]}, key_limit(),
                               sources + count_ + WordsBefore(bucket, start));
      for (int64_t& position : std::span(groups.positions, groups.starts[groups.size]))
        position = sources[start + position];
      AddGroups(buffers, groups, 0, groups.size, own.scratch);
    });
  }

  void AddGroups(const Buffers& buffers, const IndexGroups& groups, int64_t begin, int64_t end,
                 std::byte* scratch) const {
    const int64_t* const indices = buffers.Get<int64_t>(call_.inputs[1]);
    std::byte* const rows = FirstByte(buffers, call_.inputs[2]);
    std::byte* const table = FirstByte(buffers, call_.output());
    const int64_t width = rows_.columns;
    for (int64_t group = begin; group < end; ++group) {
      const std::span<const int64_t> positions = groups[group];
      for (int64_t column = 0; column < width; column += kWidestPiece) {
        const Piece piece{rows + column * rows_.column_stride * item_size_,
                          std::min(kWidestPiece, width - column),
                          groups.positions + groups.starts[end] - 1};
        std::byte* const target = table + (indices[positions[0]] * width + column) * item_size_;
        Add(target, target, Sum(positions, piece, scratch), piece);
      }
    }
  }

  void Add(std::byte* to, std::byte* a, std::byte* b, const Piece& piece) const {
    const std::array pointers = {to, a, b};
    add_.function(add_, pointers.data(), 1, piece.columns);
  }

  // The address of a dense row: where it lies, or else that of a copy in `scratch`.
  std::byte* Row(const int64_t* position, const Piece& piece, std::byte* scratch) const {
    const auto address = [&, &rows = rows_.rows](int64_t at) {
      return piece.rows + (rows.rank() == 1 ? at * rows.strides[0] : rows.Locate(at)) * item_size_;
    };
    // The rows are read in no order, so the hardware cannot foresee their first lines.
    if (piece.last_position - position >= kRowsAhead && rows_.column_stride == 1) {
      const std::byte* const upcoming = address(position[kRowsAhead]);
      const int64_t bytes = std::min(piece.columns * item_size_, kBytesAhead);
      for (int64_t at = 0; at < bytes; at += kAlignment) __builtin_prefetch(upcoming + at);
    }
    std::byte* const row = address(*position);
    if (rows_.column_stride == 1) return row;
    const std::array pointers = {scratch, row};
    copy_.function(copy_, pointers.data(), 1, piece.columns);
    return scratch;
  }

  // Sums the rows at `positions` and returns the address of the sum. That is `scratch`, except that
  // a single dense row is returned in place.
  std::byte* Sum(std::span<const int64_t> positions, const Piece& piece, std::byte* scratch) const {
    size_t part = 1;
    while (part * frozen::kScatterFanIn < positions.size()) part *= frozen::kScatterFanIn;
    const auto term = [&](size_t first, std::byte* memory) {
      if (part == 1) return Row(&positions[first], piece, memory);
      return Sum(positions.subspan(first, std::min(part, positions.size() - first)), piece, memory);
    };
    std::byte* sum = term(0, scratch);
    for (size_t first = part; first < positions.size(); first += part)
      Add(scratch, std::exchange(sum, scratch), term(first, scratch + piece_bytes_), piece);
    return sum;
  }

  PrimitiveCall call_;
  int64_t item_size_;
  int64_t count_;
  int64_t table_rows_;
  bool has_buckets_;
  Table rows_;
  VectorStep add_;
  VectorStep copy_;
  int64_t piece_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> MakeGroupedKernel(const PrimitiveCall& call) {
  const auto rows = AsTable(call.inputs[2].layout, call.inputs[1].size());
  return rows ? std::make_unique<GroupedKernel>(call, *rows) : nullptr;
}

}  // namespace oarlock::cpu
