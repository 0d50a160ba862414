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

#include "framework/shape.h"
#include "operators/cpu/lanes-inl.h"
#include "operators/cpu/pack-inl.h"

#ifndef OARLOCK_VECTOR_REGISTERS
#define OARLOCK_VECTOR_REGISTERS (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32)
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// The widest tile whose sums, one row of B and one element of A fit in the registers.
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
  // What A holds for later strips is cold, and lies in short runs that the hardware does not
  // follow. So the tiles fetch it, in pieces of kTileRows lines.
  const T* ahead = nullptr;
  int64_t pieces_ahead = 0;
  int64_t pieces_at_once = 0;
  int64_t piece_stride = 0;
  int64_t line_stride = 0;
};

// A tile this deep takes long enough for its part of C to arrive from L3.
inline constexpr int64_t kDepthWorthPrefetching = 64;
// With more to fetch, it takes its depth in this many parts, and fetches a little before each.
inline constexpr int64_t kParts = 4;

// `upcoming`, set to be done when tiles of so many parts have covered these rows; or null if there
// is nothing to fetch.
HWY_INLINE Prefetcher* Paced(Prefetcher* upcoming, int64_t rows, int64_t across, int64_t parts) {
  if (upcoming == nullptr || upcoming->empty()) return nullptr;
  upcoming->SpreadOver(CeilDiv(rows, kTileRows) * across * parts);
  return upcoming;
}

// Asks for one column of lines of the tile's part of C, and for some of what lies ahead in A.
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

// The loops are unrolled by hand: otherwise the sums live in memory, at a fifth of the speed. The
// prefetches are spread over the depth, since a burst of them holds up the loads of B (a tenth of
// the time, on Skylake).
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

// `count` tiles side by side, which moves `tile` past them.
template <class T, int kRows, int kVectors>
HWY_INLINE void MultiplyTiles(TileOperands<T>& tile, int64_t count) {
  if (tile.depth < kDepthWorthPrefetching)
    return MultiplyEach<T, kRows, kVectors, false>(tile, count);
  MultiplyEach<T, kRows, kVectors, true>(tile, count);
}

// One narrower tile.
template <class T, int kRows, int kVectors = TileVectors(kRows)>
HWY_INLINE void MultiplyRest(TileOperands<T>& tile, int64_t vectors) {
  if (vectors == kVectors) return MultiplyTiles<T, kRows, kVectors>(tile, 1);
  if constexpr (kVectors > 1) MultiplyRest<T, kRows, kVectors - 1>(tile, vectors);
}

template <class T, int kRows>
void MultiplyStrip(TileOperands<T>& tile, int64_t columns) {
  constexpr int64_t kWidth = TileVectors(kRows) * kLanes<T>;
  if constexpr (TileVectors(kRows) ==
                3) {  // A last tile of one vector would wait for its own sums.
    if (columns % kWidth == kLanes<T> && columns > kWidth) {
      if (columns > 2 * kWidth) MultiplyTiles<T, kRows, 3>(tile, columns / kWidth - 1);
      return MultiplyTiles<T, kRows, 2>(tile, 2);
    }
  }
  if (columns >= kWidth) MultiplyTiles<T, kRows, TileVectors(kRows)>(tile, columns / kWidth);
  const int64_t rest = columns % kWidth;
  if (rest % kLanes<T> == 0) return MultiplyRest<T, kRows>(tile, rest / kLanes<T>);

  // The last vector sticks out of C, so its tile goes by way of the stack.
  std::array<T, kRows * kWidth> edge;
  T* const c = std::exchange(tile.c, edge.data());
  const int64_t stride = std::exchange(tile.c_row_stride, kWidth);
  const bool accumulate = std::exchange(tile.accumulate, false);
  MultiplyRest<T, kRows>(tile, rest / kLanes<T> + 1);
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

// A transposed A has each step of a tile in another cache line, often of the same set. Its strip is
// gathered once if this many vectors of B will reuse it.
inline constexpr int64_t kVectorsWorthGathering = 6;
inline constexpr int64_t kGatheredStride = 8;

// With `spare`, there are at least kGatheredStride rows to read.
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

// For the strip of `rows` that starts at `row`.
template <class T>
HWY_INLINE void LookAhead(TileOperands<T>& tile, int64_t row, int64_t rows, int64_t columns) {
  if (tile.a_depth_stride == 1) {
    tile.ahead = tile.a + rows * tile.a_row_stride;
    tile.pieces_ahead = CeilDiv(tile.depth, kLine<T>);
    tile.piece_stride = kLine<T>;
    tile.line_stride = tile.a_row_stride;
  } else {
    // The strips that start in one column of lines share the fetching of the next but one.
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

// Rows that lie a multiple of this apart compete for the same sets of L1, so their strip is copied.
inline constexpr int64_t kConflictingStrideBytes = 2048;

template <class T>
HWY_INLINE void CopyStrip(TileOperands<T>& tile, int64_t rows, T* strip) {
  for (int64_t i = 0; i < rows; ++i)
    std::copy_n(tile.a + i * tile.a_row_stride, tile.depth, strip + i * kMaxDepth);
  tile.a = strip;
  tile.a_row_stride = kMaxDepth;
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
  HWY_ALIGN std::array<T, kMaxDepth * kGatheredStride> strip;
  const bool gather = block.a_row_stride == 1 && block.a_depth_stride > kGatheredStride &&
                      block.columns >= kVectorsWorthGathering * kLanes<T>;
  const bool copy = block.a_depth_stride == 1 &&
                    block.a_row_stride * sizeof(T) % kConflictingStrideBytes == 0 &&
                    block.columns >= 2 * kVectorsWorthGathering * kLanes<T>;
  for (int64_t row = 0; row < block.rows;) {
    // The strips are of nearly equal height, since a low one cannot keep the units busy.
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

template <class T>
double Spin(int64_t rounds) {
  constexpr int kChains = 12;  // More than latency times units, on any core known.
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
  if (dtype == DType::kFloat32) return {kLanes<float>, Multiply<float>, Pack<float>, Spin<float>};
  return {kLanes<double>, Multiply<double>, Pack<double>, Spin<double>};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
