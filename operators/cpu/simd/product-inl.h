// The register tile of the matrix product.
#if defined(OARLOCK_CPU_PRODUCT_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_PRODUCT_INL_H_
#undef OARLOCK_CPU_PRODUCT_INL_H_
#else
#define OARLOCK_CPU_PRODUCT_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "framework/shape.h"
#include "operators/cpu/simd/lanes-inl.h"
#include "operators/cpu/simd/pack-inl.h"

#ifndef OARLOCK_VECTOR_REGISTERS
#define OARLOCK_VECTOR_REGISTERS (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32)
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// The width in vectors of the widest tile whose accumulators, one row of B and one broadcast
// element of A fit in the registers.
constexpr int TileVectors(int rows) {
  return std::min(4, (OARLOCK_VECTOR_REGISTERS - 1) / (rows + 1));
}

template <class T>
struct TileOperands {
  const T* a;
  int64_t a_row_stride;
  int64_t a_depth_stride;
  const T* b;
  int64_t b_panel_stride;
  int64_t b_depth_stride;
  T* c;
  int64_t c_row_stride;
  int64_t depth;
  bool accumulate;
  Prefetcher* upcoming;
  // The part of A that later strips read is not in cache, and consists of short runs that the
  // hardware prefetcher does not follow. So the tiles prefetch it, in pieces of kTileRows cache
  // lines.
  const T* ahead = nullptr;
  int64_t pieces_ahead = 0;
  int64_t pieces_at_once = 0;
  int64_t piece_stride = 0;
  int64_t line_stride = 0;
};

// A tile this deep runs long enough for a prefetch of its part of C to arrive from L3.
inline constexpr int64_t kDepthWorthPrefetching = 64;
// When `upcoming` has work, a tile splits its depth into this many parts and issues a burst of
// prefetches before each.
inline constexpr int64_t kParts = 4;

// Paces `upcoming` so that it finishes with the last tile, given `across` tiles per strip of `rows`
// and `parts` bursts per tile. Returns it, or null if there is nothing to prefetch.
HWY_INLINE Prefetcher* Paced(Prefetcher* upcoming, int64_t rows, int64_t across, int64_t parts) {
  if (upcoming == nullptr || upcoming->empty()) return nullptr;
  upcoming->SpreadOver(CeilDiv(rows, kTileRows) * across * parts);
  return upcoming;
}

// Prefetches the cache line at `column` in each row of the tile's part of C, and some of the rows
// of A that later strips read.
template <class T, int kRows>
HWY_INLINE void Prefetch(TileOperands<T>& tile, int64_t column) {
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i) FetchToWrite(tile.c + i * tile.c_row_stride + column);
  for (int64_t n = std::min(tile.pieces_ahead, tile.pieces_at_once); n > 0; --n) {
#pragma GCC unroll 6
    for (int i = 0; i < kTileRows; ++i) FetchIntoL2(tile.ahead + i * tile.line_stride);
    tile.ahead += tile.piece_stride;
    --tile.pieces_ahead;
  }
}

// The loops are unrolled explicitly, because otherwise the accumulators are kept in memory, at a
// fifth of the speed. The prefetches are spread over the depth, since a burst of them stalls the
// loads of B (which costs a tenth of the time on Skylake).
template <class T, int kRows, int kVectors, bool kDeep>
HWY_INLINE void MultiplyTile(TileOperands<T>& tile) {
  const Tag<T> d;
  std::array<std::array<hn::Vec<Tag<T>>, kVectors>, kRows> sums;
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
  const T* a = tile.a;
  const T* b = tile.b;
  constexpr int64_t kLines = CeilDiv(kVectors * kLanes<T>, kLine<T>);
  const int64_t part = !kDeep                     ? tile.depth
                       : tile.upcoming != nullptr ? CeilDiv(tile.depth, kParts)
                                                  : CeilDiv(tile.depth, kLines);
  int64_t left = tile.depth;
  int64_t column = kVectors * kLanes<T> - 1;
  do {
    if (kDeep && column >= 0) Prefetch<T, kRows>(tile, column);
    if (tile.upcoming != nullptr) tile.upcoming->Burst();
    for (int64_t k = std::min(left, part); k > 0;
         --k, a += tile.a_depth_stride, b += tile.b_depth_stride) {
      std::array<hn::Vec<Tag<T>>, kVectors> row;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) row[v] = hn::LoadU(d, b + v * tile.b_panel_stride);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const auto factor = hn::Set(d, a[i * tile.a_row_stride]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, row[v], sums[i][v]);
      }
    }
    left -= part;
    column -= kLine<T>;
  } while (kDeep && left > 0);
  T* c = tile.c;
#pragma GCC unroll 6
  for (int i = 0; i < kRows; ++i, c += tile.c_row_stride) {
    if (tile.accumulate) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[i][v] = hn::Add(hn::LoadU(d, c + v * kLanes<T>), sums[i][v]);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[i][v], d, c + v * kLanes<T>);
  }
}

template <class T, int kRows, int kVectors, bool kDeep>
HWY_NOINLINE void MultiplyEach(TileOperands<T>& tile, int64_t count) {
  for (; count > 0; --count) {
    MultiplyTile<T, kRows, kVectors, kDeep>(tile);
    tile.b += kVectors * tile.b_panel_stride;
    tile.c += kVectors * kLanes<T>;
  }
}

// Computes `count` tiles side by side, and advances `tile` past them.
template <class T, int kRows, int kVectors>
HWY_INLINE void MultiplyTiles(TileOperands<T>& tile, int64_t count) {
  if (tile.depth < kDepthWorthPrefetching)
    return MultiplyEach<T, kRows, kVectors, false>(tile, count);
  MultiplyEach<T, kRows, kVectors, true>(tile, count);
}

// Computes the one tile of remaining columns, which is `vectors` wide.
template <class T, int kRows, int kVectors = TileVectors(kRows)>
HWY_INLINE void MultiplyRemainder(TileOperands<T>& tile, int64_t vectors) {
  if (vectors == kVectors) return MultiplyTiles<T, kRows, kVectors>(tile, 1);
  if constexpr (kVectors > 1) MultiplyRemainder<T, kRows, kVectors - 1>(tile, vectors);
}

template <class T, int kRows>
void MultiplyStrip(TileOperands<T>& tile, int64_t columns) {
  constexpr int64_t kWidth = TileVectors(kRows) * kLanes<T>;
  if constexpr (TileVectors(kRows) == 3) {
    // A last tile only one vector wide would be bound by the latency of its accumulators, so the
    // last four vectors run as two tiles of two.
    if (columns % kWidth == kLanes<T> && columns > kWidth) {
      if (columns > 2 * kWidth) MultiplyTiles<T, kRows, 3>(tile, columns / kWidth - 1);
      return MultiplyTiles<T, kRows, 2>(tile, 2);
    }
  }
  if (columns >= kWidth) MultiplyTiles<T, kRows, TileVectors(kRows)>(tile, columns / kWidth);
  const int64_t rest = columns % kWidth;
  if (rest % kLanes<T> == 0) return MultiplyRemainder<T, kRows>(tile, rest / kLanes<T>);

  // The last vector is partial, so its tile is computed into a stack buffer, and only the valid
  // columns are written to C.
  std::array<T, kRows * kWidth> edge;
  T* const c = std::exchange(tile.c, edge.data());
  const int64_t stride = std::exchange(tile.c_row_stride, kWidth);
  const bool accumulate = std::exchange(tile.accumulate, false);
  MultiplyRemainder<T, kRows>(tile, rest / kLanes<T> + 1);
  const Tag<T> d;
  for (int64_t i = 0; i < kRows; ++i) {
    T* const row = c + i * stride;
    int64_t j = 0;
    for (; j + kLanes<T> < rest; j += kLanes<T>) {
      const auto sum = hn::LoadU(d, edge.data() + i * kWidth + j);
      hn::StoreU(accumulate ? hn::Add(hn::LoadU(d, row + j), sum) : sum, d, row + j);
    }
    const auto sum = hn::LoadU(d, edge.data() + i * kWidth + j);
    StoreFirst(accumulate ? hn::Add(LoadFirst(row + j, rest - j), sum) : sum, row + j, rest - j);
  }
}

// With a transposed A, each depth index of a tile reads a different cache line, often in the same
// L1 set. So the strip of A is gathered into a contiguous buffer if at least this many vectors of B
// will reuse it.
inline constexpr int64_t kVectorsWorthGathering = 6;
inline constexpr int64_t kGatheredStride = 8;

// `spare` means that at least kGatheredStride rows can be read, which allows whole-vector loads.
template <class T>
HWY_INLINE void GatherStrip(TileOperands<T>& tile, int64_t rows, bool spare, T* strip) {
  const hn::CappedTag<T, std::min(kGatheredStride, kLanes<T>)> d;
  const T* a = tile.a;
  for (int64_t k = 0; k < tile.depth; ++k, a += tile.a_depth_stride) {
    if (spare) {
      for (int64_t i = 0; i < kGatheredStride; i += hn::MaxLanes(d))
        hn::StoreU(hn::LoadU(d, a + i), d, strip + k * kGatheredStride + i);
    } else {
      for (int64_t i = 0; i < rows; ++i) strip[k * kGatheredStride + i] = a[i];
    }
  }
  tile.a = strip;
  tile.a_depth_stride = kGatheredStride;
}

// Sets up the prefetching of A that is done while the strip of `rows` rows at `row` is computed.
template <class T>
HWY_INLINE void LookAhead(TileOperands<T>& tile, int64_t row, int64_t rows, int64_t columns) {
  if (tile.a_depth_stride == 1) {
    tile.ahead = tile.a + rows * tile.a_row_stride;
    tile.pieces_ahead = CeilDiv(tile.depth, kLine<T>);
    tile.piece_stride = kLine<T>;
    tile.line_stride = tile.a_row_stride;
  } else {
    // A is transposed, so one column of cache lines spans several strips. Those strips share the
    // prefetching of the column two ahead.
    const int64_t place = row % kLine<T>;
    const int64_t begin = place < rows ? 0 : place * tile.depth / kLine<T>;
    const int64_t end = std::min(place + rows, kLine<T>) * tile.depth / kLine<T>;
    tile.ahead = tile.a + 2 * kLine<T> * tile.a_row_stride + begin * tile.a_depth_stride;
    tile.pieces_ahead = CeilDiv(end - begin, kTileRows);
    tile.piece_stride = kTileRows * tile.a_depth_stride;
    tile.line_stride = tile.a_depth_stride;
  }
  const auto bursts = static_cast<uint32_t>(CeilDiv(columns, kLine<T>));
  tile.pieces_at_once = (static_cast<uint32_t>(tile.pieces_ahead) + bursts - 1) / bursts;
}

// Rows of A whose stride is a multiple of this compete for the same L1 sets, so their strip is
// copied to a buffer.
inline constexpr int64_t kConflictingStrideBytes = 2048;

template <class T>
HWY_INLINE void CopyStrip(TileOperands<T>& tile, int64_t rows, T* strip) {
  for (int64_t i = 0; i < rows; ++i)
    std::copy_n(tile.a + i * tile.a_row_stride, tile.depth, strip + i * frozen::kProductDepth);
  tile.a = strip;
  tile.a_row_stride = frozen::kProductDepth;
}

template <class T>
inline constexpr std::array kStrips = {MultiplyStrip<T, 1>, MultiplyStrip<T, 2>,
                                       MultiplyStrip<T, 3>, MultiplyStrip<T, 4>,
                                       MultiplyStrip<T, 5>, MultiplyStrip<T, 6>};
static_assert(kStrips<float>.size() == kTileRows);

template <class T>
HWY_INLINE TileOperands<T> StripAt(const ProductBlock& block, int64_t row, Prefetcher* upcoming) {
  return {reinterpret_cast<const T*>(block.a) + row * block.a_row_stride,
          block.a_row_stride,
          block.a_depth_stride,
          reinterpret_cast<const T*>(block.b),
          block.b_panel_stride,
          block.b_depth_stride,
          reinterpret_cast<T*>(block.c) + row * block.c_row_stride,
          block.c_row_stride,
          block.depth,
          block.accumulate,
          upcoming};
}

template <class T>
HWY_NOINLINE void MultiplyStrips(const ProductBlock& block, Prefetcher* upcoming) {
  HWY_ALIGN std::array<T, frozen::kProductDepth * kGatheredStride> strip;
  const bool gather = block.a_row_stride == 1 && block.a_depth_stride > kGatheredStride &&
                      block.columns >= kVectorsWorthGathering * kLanes<T>;
  const bool copy = block.a_depth_stride == 1 &&
                    block.a_row_stride * sizeof(T) % kConflictingStrideBytes == 0 &&
                    block.columns >= 2 * kVectorsWorthGathering * kLanes<T>;
  for (int64_t row = 0; row < block.rows;) {
    // The strips have nearly equal heights, since a short strip cannot keep the FMA units busy.
    const int64_t left = block.rows - row;
    const auto strips = static_cast<uint32_t>((left + kTileRows - 1) / kTileRows);
    const int64_t rows = strips == 1 ? left : (static_cast<uint32_t>(left) + strips - 1) / strips;
    TileOperands<T> tile = StripAt<T>(block, row, upcoming);
    if (block.depth >= kDepthWorthPrefetching && (left > rows || block.continues))
      LookAhead(tile, row, rows, block.columns);
    if (gather) GatherStrip(tile, rows, left >= kGatheredStride, strip.data());
    if (copy) CopyStrip(tile, rows, strip.data());
    kStrips<T>[rows - 1](tile, block.columns);
    row += rows;
  }
}

template <class T>
void Multiply(const ProductBlock& block) {
  Prefetcher* const upcoming =
      Paced(block.upcoming, block.rows, CeilDiv(block.columns, TileVectors(kTileRows) * kLanes<T>),
            block.depth >= kDepthWorthPrefetching ? kParts : 1);
  if (block.rows > kTileRows || block.depth >= kDepthWorthPrefetching)
    return MultiplyStrips<T>(block, upcoming);
  TileOperands<T> tile = StripAt<T>(block, 0, upcoming);
  if (block.rows > 0) kStrips<T>[block.rows - 1](tile, block.columns);
}

// A register tile of few rows that is `vectors` wide.
template <class T, int kRows, int kVectors>
void StreamTile(const ProductBlock& block, int64_t vectors) {
  if constexpr (kVectors > TileVectors(kRows) + 1) {
    if (vectors < kVectors) return StreamTile<T, kRows, kVectors - 1>(block, vectors);
  }
  const Tag<T> d;
  std::array<std::array<hn::Vec<Tag<T>>, kVectors>, kRows> sums;
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
  const auto* a = reinterpret_cast<const T*>(block.a);
  const auto* b = reinterpret_cast<const T*>(block.b);
  for (int64_t k = 0; k < block.depth; ++k, a += block.a_depth_stride, b += block.b_depth_stride) {
#pragma GCC unroll 12
    for (int v = 0; v < kVectors; ++v) {
      const auto factor = hn::LoadU(d, b + v * block.b_panel_stride);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i)
        sums[i][v] = hn::MulAdd(hn::Set(d, a[i * block.a_row_stride]), factor, sums[i][v]);
    }
  }
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) {
    T* const c = reinterpret_cast<T*>(block.c) + i / kVectors * block.c_row_stride +
                 i % kVectors * kLanes<T>;
    const auto sum = sums[i / kVectors][i % kVectors];
    hn::StoreU(block.accumulate ? hn::Add(hn::LoadU(d, c), sum) : sum, d, c);
  }
}

template <class T, int kRows = kStreamedRows>
void Stream(const ProductBlock& given) {
  if constexpr (kRows > 1) {
    if (given.rows < kRows) return Stream<T, kRows - 1>(given);
  }
  constexpr int kWidest =
      std::min<int>(kStreamedPanels, (OARLOCK_VECTOR_REGISTERS - 1 - kRows) / kRows);
  ProductBlock block = given;
  while (kWidest > TileVectors(kRows) && block.columns / kLanes<T> > TileVectors(kRows)) {
    const int64_t left = block.columns / kLanes<T>;
    const int64_t vectors =
        std::max<int64_t>(CeilDiv(left, CeilDiv(left, kWidest)), TileVectors(kRows) + 1);
    StreamTile<T, kRows, kWidest>(block, vectors);
    block.b += vectors * block.b_panel_stride * sizeof(T);
    block.c += vectors * kLanes<T> * sizeof(T);
    block.columns -= vectors * kLanes<T>;
  }
  if (block.columns > 0) Multiply<T>(block);
}

template <class T>
double Spin(int64_t rounds) {
  // More than the FMA latency times the number of FMA units, on any known core.
  constexpr int kChains = 12;
  const Tag<T> d;
  const volatile T unknown = 0.5;
  const auto factor = hn::Set(d, unknown);
  std::array<hn::Vec<Tag<T>>, kChains> sums;
  for (auto& sum : sums) sum = hn::Set(d, unknown);
  for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
    for (int i = 0; i < kChains; ++i) sums[i] = hn::MulAdd(sums[i], factor, factor);
  }
  for (int i = 1; i < kChains; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  [[maybe_unused]] const volatile T used = hn::GetLane(sums[0]);
  return 2.0 * kChains * kLanes<T> * static_cast<double>(rounds);
}

inline ProductFunctions FindProduct(DType dtype) {
  return VisitFloat(dtype, []<class T>(T) {
    return ProductFunctions{kLanes<T>, Multiply<T>, Stream<T>, Pack<T>, Spin<T>};
  });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
