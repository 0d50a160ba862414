// The vector code of pooling, resizing and folding, whose lanes hold adjacent channels.
#if defined(OARLOCK_CPU_POOLING_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_POOLING_INL_H_
#undef OARLOCK_CPU_POOLING_INL_H_
#else
#define OARLOCK_CPU_POOLING_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/product-inl.h"
#include "operators/cpu/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Calls `visit(tag, first element)` for vectors that cover the elements [j, end).
template <class T, class Visit>
HWY_INLINE void ForEachVectorOf(int64_t j, int64_t end, const Visit& visit) {
  for (; j + kLanes<T> <= end; j += kLanes<T>) visit(Tag<T>(), j);
  if (j == end) return;
  if (j + kHalfLanes<T> <= end) {
    visit(HalfTag<T>(), j);
    j += kHalfLanes<T>;
  }
  for (; j < end; ++j) visit(hn::CappedTag<T, 1>(), j);
}

template <class T>
void FoldPatches(const FoldedPatches& given) {
  const FoldedPatches block = given;
  const auto [down, across] = *block.window;
  const int64_t line_size = across.input * block.channels;
  const int64_t band_size = (block.end_line - block.first_line) * line_size;
  const T* patch = reinterpret_cast<const T*>(block.patches);
  int64_t x = block.first_patch % across.output;
  int64_t y = block.first_patch / across.output % down.output;
  T* image = reinterpret_cast<T*>(block.image) +
             block.first_patch / across.output / down.output * band_size;
  for (int64_t i = 0; i < block.count; ++i, patch += block.patch_stride) {
    const int64_t top = down.Source(y, 0) - block.first_line;
    const int64_t left = across.Source(x, 0) * block.channels + block.first_channel;
    for (const FoldRun& run : block.runs) {
      const int64_t line = (top + run.line) * line_size;
      const int64_t start = line + left + run.offset;
      const int64_t low = block.runs_span_lines ? 0 : std::max<int64_t>(line, 0);
      const int64_t high =
          block.runs_span_lines ? band_size : std::min(line + line_size, band_size);
      const int64_t begin = std::max(start, low);
      const int64_t count = std::min(start + run.length, high) - begin;
      if (count <= 0) continue;
      const T* const from = patch + run.column + (begin - start);
      T* const to = image + begin;
      ForEachVectorOf<T>(0, count, [&](auto d, int64_t j) HWY_ATTR {
        hn::StoreU(hn::Add(hn::LoadU(d, to + j), hn::LoadU(d, from + j)), d, to + j);
      });
    }
    if (++x < across.output) continue;
    x = 0;
    if (++y < down.output) continue;
    y = 0;
    image += band_size;
  }
}

// Calls `visit(tag, number of vectors as a constant, window, column)` for all of the block.
template <class T, class Visit>
HWY_INLINE void ForEachWindowPart(const TappedRows& block, const Visit& visit) {
  for (int64_t window = block.first_window; window < block.end_window; ++window) {
    int64_t column = 0;
    for (; column + 4 * kLanes<T> <= block.columns; column += 4 * kLanes<T>)
      visit(Tag<T>(), std::integral_constant<int, 4>(), window, column);
    ForEachVectorOf<T>(column, block.columns, [&](auto d, int64_t j) HWY_ATTR {
      visit(d, std::integral_constant<int, 1>(), window, j);
    });
  }
}

template <class T>
HWY_INLINE void ClearRows(const TappedRows& block) {
  const int64_t together = block.columns == block.row_stride ? block.size : 1;
  for (int64_t row = 0; row < block.size; row += together)
    std::memset(block.to + row * block.row_stride * sizeof(T), 0,
                together * block.columns * sizeof(T));
}

// A long sum is made of pieces. Each starts from -0, which changes no term.
template <int kVectors, class D>
HWY_INLINE void BlendVectors(D d, const TappedRows& block, int64_t window, int64_t column) {
  using T = hn::TFromD<D>;
  constexpr int64_t kStep = hn::MaxLanes(D());
  T* const y = reinterpret_cast<T*>(block.to) + window * block.row_stride + column;
  const int64_t first = window * block.taps;
  for (int64_t k = first; k < first + block.taps;) {
    const bool accumulate = k > first;
    std::array<hn::Vec<D>, kVectors> sums;
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) sums[v] = hn::Set(d, T{-0.0});
    for (const int64_t end = std::min(k + frozen::kProductDepth, first + block.taps); k < end;
         ++k) {
      if (block.indices[k] < 0 || block.indices[k] >= block.size) continue;
      const auto weight = hn::Set(d, reinterpret_cast<const T*>(block.weights)[k]);
      const T* const x =
          reinterpret_cast<const T*>(block.from) + block.indices[k] * block.row_stride + column;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v)
        sums[v] = hn::MulAdd(hn::LoadU(d, x + v * kStep), weight, sums[v]);
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      if (accumulate) sums[v] = hn::Add(hn::LoadU(d, y + v * kStep), sums[v]);
      hn::StoreU(sums[v], d, y + v * kStep);
    }
  }
}

template <class T>
HWY_FLATTEN void Blend(const TappedRows& given) {
  const TappedRows block = given;
  ForEachWindowPart<T>(block, [&](auto d, auto vectors, int64_t window, int64_t column) HWY_ATTR {
    BlendVectors<decltype(vectors)::value>(d, block, window, column);
  });
}

template <int kVectors, class D>
HWY_INLINE void SpreadVectors(D d, const TappedRows& block, int64_t window, int64_t column) {
  using T = hn::TFromD<D>;
  constexpr int64_t kStep = hn::MaxLanes(D());
  const T* const y = reinterpret_cast<const T*>(block.from) + window * block.row_stride + column;
  for (int64_t k = window * block.taps; k < (window + 1) * block.taps; ++k) {
    if (block.indices[k] < 0 || block.indices[k] >= block.size) continue;
    const auto weight = hn::Set(d, reinterpret_cast<const T*>(block.weights)[k]);
    T* const x = reinterpret_cast<T*>(block.to) + block.indices[k] * block.row_stride + column;
#pragma GCC unroll 4
    for (int64_t j = 0; j < kVectors * kStep; j += kStep)
      hn::StoreU(hn::MulAdd(hn::LoadU(d, y + j), weight, hn::LoadU(d, x + j)), d, x + j);
  }
}

template <class T>
HWY_FLATTEN void SpreadBlend(const TappedRows& given) {
  const TappedRows block = given;
  ClearRows<T>(block);
  ForEachWindowPart<T>(block, [&](auto d, auto vectors, int64_t window, int64_t column) HWY_ATTR {
    SpreadVectors<decltype(vectors)::value>(d, block, window, column);
  });
}

// The first pass finds the maxima. The second goes back to the first tap that has them.
template <bool kSpread, int kVectors, class D>
HWY_INLINE void MaximaOfVectors(D d, const TappedRows& block, int64_t window, int64_t column) {
  using T = hn::TFromD<D>;
  constexpr int64_t kStep = hn::MaxLanes(D());
  const T* const x = reinterpret_cast<const T*>(block.x);
  const T* const from = reinterpret_cast<const T*>(block.from);
  T* const to = reinterpret_cast<T*>(block.to);
  const int64_t y = window * block.row_stride + column;
  const auto tap = [&](int64_t k) {
    return std::clamp<int64_t>(block.indices[window * block.taps + k], 0, block.size - 1) *
               block.row_stride +
           column;
  };
  std::array<hn::Vec<D>, kVectors> best;
  std::array<hn::Vec<D>, kVectors> carried;
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v) best[v] = hn::LoadU(d, x + tap(0) + v * kStep);
  for (int64_t k = 1; k < block.taps; ++k) {
    const int64_t at = tap(k);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const auto value = hn::LoadU(d, x + at + v * kStep);
      best[v] = hn::IfThenElse(hn::IsNaN(value), value, AtLeast(best[v], value));
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < kVectors; ++v)
    carried[v] = kSpread ? hn::LoadU(d, from + y + v * kStep) : best[v];
  for (int64_t k = 0; k < block.taps; ++k) {
    const int64_t first = tap(kSpread ? k : block.taps - 1 - k);
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const int64_t at = first + v * kStep;
      const auto value = hn::LoadU(d, x + at);
      const auto hit = hn::Or(hn::Eq(value, best[v]), hn::IsNaN(value));
      if constexpr (kSpread) {
        hn::StoreU(hn::Add(hn::LoadU(d, to + at), hn::IfThenElseZero(hit, carried[v])), d, to + at);
        carried[v] = hn::IfThenZeroElse(hit, carried[v]);
      } else {
        carried[v] = hn::IfThenElse(hit, hn::LoadU(d, from + at), carried[v]);
      }
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < (kSpread ? 0 : kVectors); ++v) hn::StoreU(carried[v], d, to + y + v * kStep);
}

template <class T, bool kSpread>
HWY_FLATTEN void MaximaAlong(const TappedRows& given) {
  const TappedRows block = given;
  if (kSpread) ClearRows<T>(block);
  ForEachWindowPart<T>(block, [&](auto d, auto vectors, int64_t window, int64_t column) HWY_ATTR {
    MaximaOfVectors<kSpread, decltype(vectors)::value>(d, block, window, column);
  });
}

// The taps of one window that are inside the image. `kSide` is their number along both axes, or 0
// if that is not known at compile time.
template <int kSide>
struct Taps {
  template <class Visit>
  HWY_INLINE void ForEach(const Visit& visit) const {
#pragma GCC unroll 3
    for (int64_t y = 0; y < (kSide != 0 ? kSide : rows); ++y) {
#pragma GCC unroll 3
      for (int64_t x = 0; x < (kSide != 0 ? kSide : columns); ++x)
        visit(y * row_stride + x * column_stride);
    }
  }

  int64_t rows;
  int64_t row_stride;
  int64_t columns;
  int64_t column_stride;
};

// `image` and `spread` point to the first tap.
template <bool kSpread, class D, int kSide, class T>
HWY_INLINE void MaximaOfChannels(D d, Taps<kSide> taps, const T* image, T* pooled, T* spread) {
  auto best = hn::LoadU(d, image);
  taps.ForEach([&](int64_t at) HWY_ATTR {
    const auto value = hn::LoadU(d, image + at);
    best = hn::IfThenElse(hn::IsNaN(value), value, AtLeast(best, value));
  });
  if constexpr (!kSpread) {
    hn::StoreU(best, d, pooled);
  } else {
    auto unspent = hn::LoadU(d, pooled);
    taps.ForEach([&](int64_t at) HWY_ATTR {
      const auto value = hn::LoadU(d, image + at);
      const auto hit = hn::Or(hn::Eq(value, best), hn::IsNaN(value));
      hn::StoreU(hn::Add(hn::LoadU(d, spread + at), hn::IfThenElseZero(hit, unspent)), d,
                 spread + at);
      unspent = hn::IfThenZeroElse(hit, unspent);
    });
  }
}

// Copies, for each lane, the element of `values` at the first maximum of `image`.
template <class D, class T>
HWY_INLINE void PickOfChannels(D d, Taps<0> taps, const T* image, const std::byte* values,
                               int64_t value_size, std::byte* picked) {
  using Offset = hwy::MakeSigned<T>;
  const hn::Rebind<Offset, D> integers;
  auto best = hn::LoadU(d, image);
  auto best_at = hn::Zero(integers);
  taps.ForEach([&](int64_t at) HWY_ATTR {
    const auto value = hn::LoadU(d, image + at);
    const auto stays = hn::Or(hn::IsNaN(best), hn::Le(value, best));
    best = hn::IfThenElse(stays, best, value);
    best_at = hn::IfThenElse(hn::RebindMask(integers, stays), best_at,
                             hn::Set(integers, static_cast<Offset>(at)));
  });
  std::array<Offset, hn::MaxLanes(D())> offsets;
  hn::StoreU(best_at, integers, offsets.data());
  const auto copy = [&](int64_t size) {
    for (int64_t j = 0; j < std::ssize(offsets); ++j)
      std::memcpy(picked + j * size, values + (offsets[j] + j) * size, size);
  };
  value_size == 4 ? copy(4) : copy(value_size);  // Indices are int32.
}

// The taps of the window at `position` that are inside the image: where the first one lies, and
// how many there are.
HWY_INLINE std::pair<int64_t, int64_t> TapsInside(const WindowAxis& axis, int64_t position) {
  if (axis.dilation > 1) {
    const auto [first, end] = TapsWithin(WindowAxis(axis), position, 0, axis.input);
    return {axis.Source(position, first), end - first};
  }
  const int64_t start = position * axis.stride - axis.before;
  const int64_t first = std::max<int64_t>(start, 0);
  return {first, std::min(start + axis.kernel, axis.input) - first};
}

enum class MaximaTask : uint8_t { kPool, kPick, kSpread };

template <class T, MaximaTask kTask>
HWY_NOINLINE HWY_FLATTEN void MaximaOfRow(const MaximaRow& given) {
  constexpr bool kSpread = kTask == MaximaTask::kSpread;
  const MaximaRow row = given;
  const auto [down, across] = *row.window;
  const int64_t channels = row.channels;
  const int64_t line = across.input * channels;
  const int64_t size = kTask == MaximaTask::kPick ? row.value_size : int64_t{sizeof(T)};
  const auto [top, rows] = TapsInside(down, row.row);
  std::byte* pooled = row.pooled;
  for (int64_t position = 0; position < across.output; ++position, pooled += channels * size) {
    const auto [left, columns] = TapsInside(across, position);
    if (rows <= 0 || columns <= 0) {
      if (!kSpread) std::memset(pooled, 0, channels * size);
      continue;
    }
    const int64_t first = top * line + left * channels;
    const T* const image = reinterpret_cast<const T*>(row.image) + first;
    T* const spread =
        kSpread ? reinterpret_cast<T*>(row.spread) + (first - row.first_line * line) : nullptr;
    const auto visit = [&](auto taps) HWY_ATTR {
      ForEachVectorOf<T>(0, channels, [&](auto d, int64_t j) HWY_ATTR {
        if constexpr (kTask == MaximaTask::kPick) {
          PickOfChannels(d, taps, image + j, row.values + (first + j) * size, size,
                         pooled + j * size);
        } else {
          MaximaOfChannels<kSpread>(d, taps, image + j, reinterpret_cast<T*>(pooled) + j,
                                    kSpread ? spread + j : spread);
        }
      });
    };
    const Taps<0> taps = {rows, line * down.dilation, columns, channels * across.dilation};
    if constexpr (kTask == MaximaTask::kPick) {
      visit(taps);
    } else if (rows == 2 && columns == 2) {
      visit(Taps<2>{2, taps.row_stride, 2, taps.column_stride});
    } else if (rows == 3 && columns == 3) {
      visit(Taps<3>{3, taps.row_stride, 3, taps.column_stride});
    } else {
      visit(taps);
    }
  }
}

template <class T>
void Maxima(const MaximaRow& row) {
  if (row.spread != nullptr) return MaximaOfRow<T, MaximaTask::kSpread>(row);
  if (row.values != nullptr) return MaximaOfRow<T, MaximaTask::kPick>(row);
  MaximaOfRow<T, MaximaTask::kPool>(row);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
