// Each element is packed with its position into one number; see order_key.h. If only some ranks are
// wanted, the candidates are first narrowed down between bounds from a sorted sample, as in Floyd
// and Rivest's selection. Highway sorts those that are left. The order is total, so neither the
// samples nor the split among threads can change a result.
#include "operators/cpu/order/sort_kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/order/order_library.h"

namespace oarlock::cpu {
namespace {

// Up to this length, counting each element's rank is quicker than a call of the sort.
constexpr int64_t kCountedRow = 8;
// Threads share each row if there are fewer rows than this, of at least this length.
constexpr int64_t kFewRows = 4;
constexpr int64_t kSharedRow = 4096;
constexpr int64_t kMostRowPieces = 64;
// So few candidates are sorted more quickly than narrowed down.
constexpr int64_t kFewCandidates = 64;

// The packed elements of a row that may have a wanted rank, in any order.
struct Candidates {
  double* packed;
  double* spare;  // As much memory again.
  int64_t size;
  int64_t rank;  // That of the least of them.
};

// The work on one row: finding the positions of the ranks [first, first + positions.size()).
class RowSorter {
 public:
  RowSorter(const OrderFunctions& functions, DType dtype, const std::byte* row, int64_t length,
            bool descending, int64_t first, std::span<int64_t> positions)
      : functions_(functions),
        dtype_(dtype),
        row_(row),
        length_(length),
        first_(first),
        end_(first + std::ssize(positions)),
        positions_(positions.data()),
        packing_{static_cast<int>(std::bit_width<uint64_t>(length - 1)), descending ? -1 : 0} {
    KeyRange range = {std::numeric_limits<int32_t>::min(), std::numeric_limits<int32_t>::max()};
    if (ItemSize(dtype) == 8) range = functions.key_range(row, length);
    packing_.least = descending ? ~range.greatest : range.least;
    const auto key_bits = static_cast<int>(std::bit_width<uint64_t>(range.greatest - range.least));
    packing_.dropped = std::max(key_bits + packing_.position_bits - Packing::kBits, 0);
  }

  static int64_t Bytes(int64_t length) { return 2 * Capacity(length) * int64_t{sizeof(double)}; }

  void RunAlone(std::byte* memory) const {
    const Candidates all = AllIn(memory);
    functions_.pack(row_, 0, length_, packing_, all.packed);
    Finish(Narrowed(all));
  }

  // Each task takes the candidates between two bounds.
  void RunShared(std::byte* memory, KernelContext& context) const {
    const Candidates all = AllIn(memory);
    const double pass = frozen::kReferenceElementNanoseconds * static_cast<double>(length_);
    ParallelRanges(context, pass, length_, [&](int64_t begin, int64_t end, std::byte*) {
      functions_.pack(row_, begin, end, packing_, all.packed);
    });
    const Candidates left = Narrowed(all);
    const int64_t pieces =
        std::min({int64_t{context.threads}, kMostRowPieces, 2 * left.size / kSharedRow});
    if (pieces <= 1) return Finish(left);
    const std::span<const double> sample = SortedSample(left);
    std::array<double, kMostRowPieces + 1> bounds;
    for (int64_t i = 0; i <= pieces; ++i)
      bounds[i] = BoundAt(sample, i == 0 ? -1 : std::ssize(sample) * i / pieces);
    context.ParallelFor(pieces, [&](int64_t piece, KernelContext&) {
      const double low = bounds[piece];
      std::array<double, kFilterPadding> nothing;
      const int64_t below =
          piece == 0 ? 0
                     : functions_.filter(left.packed, left.size, low, low, nothing.data()).below;
      double* const own = left.spare + below + piece * kFilterPadding;
      const Filtered found = functions_.filter(left.packed, left.size, low, bounds[piece + 1], own);
      Finish({own, nullptr, found.kept, left.rank + below});
    });
  }

 private:
  static int64_t Capacity(int64_t length) {
    return RoundUp(length, kFilterPadding) +
           kFilterPadding * (length < kSharedRow ? 1 : kMostRowPieces);
  }

  Candidates AllIn(std::byte* memory) const {
    auto* const packed = reinterpret_cast<double*>(memory);
    return {packed, packed + Capacity(length_), length_, 0};
  }

  // It lies in the spare memory.
  std::span<const double> SortedSample(const Candidates& from) const {
    const int64_t count = std::clamp<int64_t>(from.size / 32, 16, 2048);
    // An odd stride is less likely to follow a period of the data.
    const int64_t stride = (from.size / count - 1) | 1;
    const int64_t start = (from.size - (count - 1) * stride) / 2;
    for (int64_t i = 0; i < count; ++i) from.spare[i] = from.packed[start + i * stride];
    functions_.sort(from.spare, count);
    return {from.spare, static_cast<size_t>(count)};
  }

  // A bound at the sample's element `i`, or before or after all elements. It never separates
  // elements whose order depends on dropped bits.
  double BoundAt(std::span<const double> sample, int64_t i) const {
    if (i < 0) return std::bit_cast<double>(Packing::kFirst);
    if (i >= std::ssize(sample)) return std::bit_cast<double>(Packing::kEnd);
    const uint64_t ignored = packing_.dropped > 0 ? packing_.PositionMask() : 0;
    return std::bit_cast<double>(std::bit_cast<uint64_t>(sample[i]) & ~ignored);
  }

  // A round that removes little is the last, so the time is linear.
  Candidates Narrowed(Candidates now) const {
    for (bool shrinks = true; shrinks && now.size > 2 * (end_ - first_) + kFewCandidates;) {
      const std::span<const double> sample = SortedSample(now);
      // Where a rank is expected in the sample, moved to one side by 1.5 standard deviations.
      const auto bound = [&](int64_t rank, double side) {
        const double share = static_cast<double>(rank - now.rank) / static_cast<double>(now.size);
        const double expected = share * static_cast<double>(sample.size());
        const double margin = 1.5 * std::sqrt(expected * (1 - share)) + 1;
        return BoundAt(sample, static_cast<int64_t>(expected + side * margin + 1) - 1);
      };
      double low = bound(first_, -1);
      double high = bound(end_, 1);
      Filtered found = functions_.filter(now.packed, now.size, low, high, now.spare);
      const bool misses_first = now.rank + found.below > first_;
      const bool misses_last = now.rank + found.below + found.kept < end_;
      if (misses_first) low = std::bit_cast<double>(Packing::kFirst);
      if (misses_last) high = std::bit_cast<double>(Packing::kEnd);
      if (misses_first || misses_last)
        found = functions_.filter(now.packed, now.size, low, high, now.spare);
      shrinks = found.kept < now.size - now.size / 8;
      now = {now.spare, now.packed, found.kept, now.rank + found.below};
    }
    return now;
  }

  void Finish(const Candidates& last) const {
    functions_.sort(last.packed, last.size);
    SortTies({last.packed, static_cast<size_t>(last.size)}, packing_.dropped);
    const int64_t begin = std::max(first_, last.rank);
    const int64_t end = std::min(end_, last.rank + last.size);
    if (begin >= end) return;
    std::transform(last.packed + (begin - last.rank), last.packed + (end - last.rank),
                   positions_ + (begin - first_),
                   [packing = packing_](double packed) { return packing.Position(packed); });
  }

  // Sorts each run of equal packed keys by the next of the `dropped` bits.
  void SortTies(std::span<double> sorted, int dropped) const {
    const auto are_tied = [mask = packing_.PositionMask()](double a, double b) {
      return (std::bit_cast<uint64_t>(a) ^ std::bit_cast<uint64_t>(b)) <= mask;
    };
    const int still_dropped = std::max(dropped + packing_.position_bits - Packing::kBits, 0);
    for (auto end = sorted.begin(); dropped > 0;) {
      const auto begin = std::adjacent_find(end, sorted.end(), are_tied);
      if (begin == sorted.end()) return;
      end = std::find_if_not(begin, sorted.end(), [&](double x) { return are_tied(*begin, x); });
      VisitDType(dtype_, [&]<class T>(T) {
        for (double& packed : std::span(begin, end)) {
          const int64_t position = packing_.Position(packed);
          const uint64_t rest =
              packing_.Distance(OrderKey(reinterpret_cast<const T*>(row_)[position])) &
              ((uint64_t{1} << dropped) - 1);
          packed = packing_.Pack(rest >> still_dropped, position);
        }
      });
      if (!std::is_sorted(begin, end)) functions_.sort(&*begin, end - begin);
      SortTies({begin, end}, still_dropped);
    }
  }

  const OrderFunctions& functions_;
  DType dtype_;
  const std::byte* row_;
  int64_t length_;
  int64_t first_;
  int64_t end_;
  int64_t* positions_;
  Packing packing_;
};

// Orders short rows by counting, for each element, those that come before it.
template <class T>
void CountRanks(const T* x, int64_t rows, int64_t length, bool descending, int64_t first,
                int64_t count, int64_t* positions) {
  std::array<KeyOf<T>, kCountedRow> keys;
  std::array<int64_t, kCountedRow> order;
  for (int64_t row = 0; row < rows; ++row, x += length, positions += count) {
    for (int64_t i = 0; i < length; ++i) keys[i] = OrderKey(x[i]) ^ -KeyOf<T>{descending};
    for (int64_t i = 0; i < length; ++i) {
      int64_t rank = 0;
      for (int64_t j = 0; j < i; ++j) rank += keys[j] <= keys[i];
      for (int64_t j = i + 1; j < length; ++j) rank += keys[j] < keys[i];
      order[rank] = i;
    }
    for (int64_t i = 0; i < count; ++i) positions[i] = order[first + i];
  }
}

class SortKernel final : public Kernel {
 public:
  explicit SortKernel(const PrimitiveCall& call)
      : call_(call),
        functions_(OrderFunctionsFor(call.isa, call.inputs[0].dtype)),
        descending_(call.attrs.Bool("descending")),
        length_(call.inputs[0].shape().back()),
        count_(call.output().shape().back()),
        rows_(call.inputs[0].size() / length_),
        shares_rows_(rows_ < kFewRows && length_ >= kSharedRow) {
    (shares_rows_ ? needs_.workspace_bytes : needs_.scratch_bytes) = RowSorter::Bytes(length_);
    const int64_t steps = 3 * length_ + count_ * static_cast<int>(std::bit_width<uint64_t>(count_));
    needs_.nanoseconds = frozen::kReferenceElementNanoseconds * static_cast<double>(rows_ * steps);
    needs_.uses_threads =
        (shares_rows_ || rows_ > 1) && needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const DType dtype = call_.inputs[0].dtype;
    const std::byte* const x = FirstByte(buffers, call_.inputs[0]);
    int64_t* const positions = buffers.Get<int64_t>(call_.output());
    const int64_t first = call_.inputs[1].size() == 2 ? *buffers.Get<int64_t>(call_.inputs[1]) : 0;
    const int64_t row_bytes = length_ * ItemSize(dtype);
    const auto sorter = [&](int64_t row) {
      return RowSorter(functions_, dtype, x + row * row_bytes, length_, descending_, first,
                       {positions + row * count_, static_cast<size_t>(count_)});
    };
    if (shares_rows_) {
      for (int64_t row = 0; row < rows_; ++row) sorter(row).RunShared(context.workspace, context);
      return;
    }
    ParallelRanges(context, needs_.nanoseconds, rows_,
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     if (length_ <= kCountedRow)
                       return SortShortRows(x + begin * row_bytes, end - begin, first,
                                            positions + begin * count_);
                     for (int64_t row = begin; row < end; ++row) sorter(row).RunAlone(scratch);
                   });
  }

 private:
  void SortShortRows(const std::byte* x, int64_t rows, int64_t first, int64_t* positions) const {
    VisitDType(call_.inputs[0].dtype, [&]<class T>(T) {
      CountRanks(reinterpret_cast<const T*>(x), rows, length_, descending_, first, count_,
                 positions);
    });
  }

  PrimitiveCall call_;
  OrderFunctions functions_;
  bool descending_;
  int64_t length_;
  int64_t count_;
  int64_t rows_;
  bool shares_rows_;
};

}  // namespace

std::unique_ptr<Kernel> MakeSortKernel(const PrimitiveCall& call) {
  return std::make_unique<SortKernel>(call);
}

}  // namespace oarlock::cpu
