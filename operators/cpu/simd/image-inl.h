// The functions of image_library.h.
#if defined(OARLOCK_CPU_IMAGE_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_IMAGE_INL_H_
#undef OARLOCK_CPU_IMAGE_INL_H_
#else
#define OARLOCK_CPU_IMAGE_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "operators/cpu/image/planes-inl.h"
#include "operators/cpu/image/pooling-inl.h"
#include "operators/cpu/simd/depthwise-inl.h"
#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/product-inl.h"
#include "operators/cpu/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

inline constexpr int kPanelVectors = TileVectors(kTileRows);
template <class T>
inline constexpr int64_t kPanelWidth = kPanelVectors * kLanes<T>;

// The register tile of product-inl.h, except that each row of A and C has its own offset.
template <class T, int kVectors>
HWY_INLINE void MultiplyIndexedTile(const IndexedProduct& block, const int64_t* a_rows, T* c,
                                    const int64_t* c_rows, bool accumulate) {
  const Tag<T> d;
  std::array<const T*, kTileRows> a;
  std::array<std::array<hn::Vec<Tag<T>>, kVectors>, kTileRows> sums;
#pragma GCC unroll 6
  for (int i = 0; i < kTileRows; ++i) a[i] = reinterpret_cast<const T*>(block.a) + a_rows[i];
#pragma GCC unroll 24
  for (int i = 0; i < kTileRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);
  const T* b = reinterpret_cast<const T*>(block.b);
  const int64_t part = block.upcoming != nullptr ? CeilDiv(block.depth, kParts) : block.depth;
  const int64_t* k = block.a_depths;
  for (int64_t left = block.depth; left > 0; left -= part) {
    if (block.upcoming != nullptr) block.upcoming->Burst();
    for (const int64_t* end = k + std::min(left, part); k != end; ++k, b += kPanelWidth<T>) {
      std::array<hn::Vec<Tag<T>>, kVectors> row;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) row[v] = hn::LoadU(d, b + v * kLanes<T>);
#pragma GCC unroll 6
      for (int i = 0; i < kTileRows; ++i) {
        const auto factor = hn::Set(d, a[i][*k]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[i][v] = hn::MulAdd(factor, row[v], sums[i][v]);
      }
    }
  }
#pragma GCC unroll 6
  for (int i = 0; i < kTileRows; ++i) {
    T* const to = c + c_rows[i];
    if (accumulate) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[i][v] = hn::Add(hn::LoadU(d, to + v * kLanes<T>), sums[i][v]);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) hn::StoreU(sums[i][v], d, to + v * kLanes<T>);
  }
}

// Handles a partial tile at the edge of C. Missing rows repeat the last row of A. The full tile is
// computed into a stack buffer, and only its valid part is written to C.
template <class T, int kVectors>
HWY_NOINLINE void MultiplyIndexedEdge(const IndexedProduct& block, int64_t first) {
  const int64_t rows = std::min(kTileRows, block.rows - first);
  std::array<int64_t, kTileRows> a_rows;
  std::array<int64_t, kTileRows> edge_rows;
  std::array<T, kTileRows * kPanelWidth<T>> edge;
  for (int64_t i = 0; i < kTileRows; ++i) {
    a_rows[i] = block.a_rows[first + std::min(i, rows - 1)];
    edge_rows[i] = i * kPanelWidth<T>;
  }
  MultiplyIndexedTile<T, kVectors>(block, a_rows.data(), edge.data(), edge_rows.data(), false);
  for (int64_t i = 0; i < rows; ++i) {
    T* const to = reinterpret_cast<T*>(block.c) + block.c_rows[first + i];
    const T* const from = edge.data() + edge_rows[i];
    for (int64_t j = 0; j < block.columns; ++j)
      to[j] = block.accumulate ? to[j] + from[j] : from[j];
  }
}

template <class T, int kVectors = kPanelVectors>
void MultiplyIndexed(const IndexedProduct& given) {
  if constexpr (kVectors > 1) {
    if (given.columns <= (kVectors - 1) * kLanes<T>) return MultiplyIndexed<T, kVectors - 1>(given);
  }
  IndexedProduct block = given;
  block.upcoming = Paced(block.upcoming, block.rows, 1, kParts);
  T* const c = reinterpret_cast<T*>(block.c);
  int64_t row = 0;
  for (; block.columns == kVectors * kLanes<T> && row + kTileRows <= block.rows; row += kTileRows) {
#pragma GCC unroll 6
    for (int i = 0; i < kTileRows; ++i) FetchToWrite(c + block.c_rows[row + i]);
    MultiplyIndexedTile<T, kVectors>(block, block.a_rows + row, c, block.c_rows + row,
                                     block.accumulate);
  }
  for (; row < block.rows; row += kTileRows) MultiplyIndexedEdge<T, kVectors>(given, row);
}

template <class T>
void PackIndexed(const IndexedPack& given) {
  const IndexedPack block = given;
  const Tag<T> d;
  T* to = reinterpret_cast<T*>(block.panel);
  for (int64_t k = 0; k < block.depth; ++k, to += kPanelWidth<T>) {
    const T* from = reinterpret_cast<const T*>(block.from) + block.depths[k];
    const bool whole = block.column_stride == 1 && block.columns == kPanelWidth<T>;
#pragma GCC unroll 4
    for (int64_t j = 0; j < kPanelWidth<T>; j += kLanes<T>)
      hn::StoreU(whole ? hn::LoadU(d, from + j) : hn::Zero(d), d, to + j);
    if (whole) continue;
#pragma GCC unroll 8
    for (int64_t j = 0; j < block.columns; ++j) to[j] = from[j * block.column_stride];
  }
}

// Computes kRows rows at a time, so that their FMA chains overlap and share the loads of B.
template <int kRows, class D>
HWY_INLINE void MultiplyChannels(D d, const ChannelwiseProduct& block, int64_t row,
                                 int64_t column) {
  using T = hn::TFromD<D>;
  const T* const b = reinterpret_cast<const T*>(block.b) + column;
  std::array<const T*, kRows> a;
  std::array<hn::Vec<D>, kRows> sums;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    a[i] = reinterpret_cast<const T*>(block.a) + block.a_rows[row + i] + column;
    sums[i] = hn::Zero(d);
  }
  for (int64_t k = 0; k < block.depth; ++k) {
    const auto factor = hn::LoadU(d, b + block.b_depths[k]);
#pragma GCC unroll 8
    for (int i = 0; i < kRows; ++i)
      sums[i] = hn::MulAdd(hn::LoadU(d, a[i] + block.a_depths[k]), factor, sums[i]);
  }
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i) {
    T* const to = reinterpret_cast<T*>(block.c) + block.c_rows[row + i] + column;
    hn::StoreU(block.accumulate ? hn::Add(hn::LoadU(d, to), sums[i]) : sums[i], d, to);
  }
}

template <class T, int kRows>
HWY_INLINE int64_t MultiplyChannelRows(const ChannelwiseProduct& block, int64_t row) {
  for (; row + kRows <= block.rows; row += kRows) {
    int64_t j = 0;
    for (; j + kLanes<T> <= block.columns; j += kLanes<T>)
      MultiplyChannels<kRows>(Tag<T>(), block, row, j);
    for (; j + kHalfLanes<T> <= block.columns; j += kHalfLanes<T>)
      MultiplyChannels<kRows>(HalfTag<T>(), block, row, j);
    for (; j < block.columns; ++j) MultiplyChannels<kRows>(hn::CappedTag<T, 1>(), block, row, j);
  }
  return row;
}

template <class T>
void MultiplyChannelwise(const ChannelwiseProduct& given) {
  const ChannelwiseProduct block = given;
  const int64_t row = MultiplyChannelRows<T, 6>(block, 0);
  MultiplyChannelRows<T, 1>(block, MultiplyChannelRows<T, 3>(block, row));
}

template <class T>
ImageFunctions ImageFunctionsOf() {
  return {
      kPanelWidth<T>,    MultiplyIndexed<T>,       PackIndexed<T>,        MultiplyChannelwise<T>,
      CopyTransposed<T>, MultiplyPlanes<T>,        CorrelatePlanes<T>,    FoldPatches<T>,
      Blend<T>,          SpreadBlend<T>,           MaximaAlong<T, false>, MaximaAlong<T, true>,
      Maxima<T>,         WinogradFunctionsOf<T>(), FindDepthwise<T>};
}

inline ImageFunctions FindImageFunctions(DType dtype) {
  return VisitFloat(dtype, []<class T>(T) { return ImageFunctionsOf<T>(); });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
