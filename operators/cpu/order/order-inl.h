// The functions of order_library.h. Most are plain loops, which the compiler vectorises.
#if defined(OARLOCK_CPU_ORDER_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_ORDER_INL_H_
#undef OARLOCK_CPU_ORDER_INL_H_
#else
#define OARLOCK_CPU_ORDER_INL_H_
#endif

#include <hwy/contrib/sort/traits-inl.h>
#include <hwy/contrib/sort/vqsort-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "operators/cpu/order/order_library.h"
#include "operators/cpu/order/recurrence-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
KeyRange RangeOfKeys(const std::byte* bytes, int64_t count) {
  const T* const x = reinterpret_cast<const T*>(bytes);
  KeyOf<T> least = OrderKey(x[0]);
  KeyOf<T> greatest = least;
  for (int64_t i = 0; i < count; ++i) {
    const KeyOf<T> key = OrderKey(x[i]);
    least = key < least ? key : least;
    greatest = key > greatest ? key : greatest;
  }
  return {least, greatest};
}

template <class T>
void PackKeys(const std::byte* row, int64_t begin, int64_t end, Packing packing, double* packed) {
  const T* const x = reinterpret_cast<const T*>(row);
  for (int64_t i = begin; i < end; ++i)
    packed[i] = packing.Pack(packing.Distance(OrderKey(x[i])) >> packing.dropped, i);
}

inline void SortPacked(double* packed, int64_t count) {
  if (count < 2) return;
#if VQSORT_ENABLED && HWY_HAVE_FLOAT64 && HWY_TARGET != HWY_EMU128
  namespace sort = hn::detail;
  const sort::SharedTraits<sort::TraitsLane<sort::OrderAscending<double>>> ascending;
  // Highway 1.4 needs 1,664 bytes. 1.0.3 ignores the buffer, and has one on its own stack.
  alignas(64) std::array<double, 256> buffer;
  hn::Sort(hn::ScalableTag<double>(), ascending, packed, count, buffer.data());
#else
  std::sort(packed, packed + count);
#endif
}

inline Filtered FilterPacked(const double* from, int64_t count, double low, double high,
                             double* to) {
  int64_t below = 0;
  int64_t kept = 0;
  int64_t i = 0;
#if HWY_HAVE_FLOAT64 && HWY_TARGET != HWY_EMU128
  const hn::CappedTag<double, kFilterPadding> d;
  for (const int64_t lanes = hn::Lanes(d); i + lanes <= count; i += lanes) {
    const auto x = hn::LoadU(d, from + i);
    const auto is_below = hn::Lt(x, hn::Set(d, low));
    below += hn::CountTrue(d, is_below);
    kept += hn::CompressStore(x, hn::AndNot(is_below, hn::Lt(x, hn::Set(d, high))), d, to + kept);
  }
#endif
  for (; i < count; ++i) {
    const double x = to[kept] = from[i];
    below += x < low;
    kept += (x >= low) & (x < high);
  }
  return {below, kept};
}

// A long row is read in blocks, and only the best block is read again for the position.
template <class T>
HWY_INLINE int64_t ArgMaxOfLongRow(const T* x, int64_t length) {
  using Key = KeyOf<T>;
  constexpr int64_t kBlock = 256;
  Key best = OrderKey(x[0]);
  int64_t best_start = 0;
  for (int64_t start = 0; start < length; start += kBlock) {
    Key greatest = best;
    for (int64_t i = start, end = std::min(start + kBlock, length); i < end; ++i) {
      const Key key = OrderKey(x[i]);
      greatest = key > greatest ? key : greatest;
    }
    best_start = greatest > best ? start : best_start;
    best = greatest;
  }
  const auto count = static_cast<Key>(std::min(kBlock, length - best_start));
  Key first = count;
  for (Key i = 0; i < count; ++i) {
    const Key position = OrderKey(x[best_start + i]) == best ? i : count;
    first = position < first ? position : first;
  }
  return best_start + first;
}

// Each lane follows a line.
template <class T>
HWY_INLINE void ArgMaxAcrossLines(const T* x, int64_t count, int64_t length, int64_t step,
                                  int64_t spacing, int64_t* positions) {
  using Key = KeyOf<T>;
  std::array<Key, Lines::kMostColumns> best;
  std::array<Key, Lines::kMostColumns> found;
  std::fill_n(best.begin(), count, std::numeric_limits<Key>::min());
  std::fill_n(found.begin(), count, 0);
  for (Key i = 0; i < length; ++i, x += step) {
    for (int64_t j = 0; j < count; ++j) {
      const Key key = OrderKey(x[j * spacing]);
      const Key old = best[j];
      found[j] += (i - found[j]) & -static_cast<Key>(key > old);
      best[j] = key > old ? key : old;
    }
  }
  std::copy_n(found.begin(), count, positions);
}

template <class T>
void ArgMaxOfLines(const std::byte* bytes, const Lines& lines, int64_t* positions) {
  constexpr int64_t kShortRow = 24;
  constexpr int64_t kShortRowsAtOnce = 64;
  const T* const x = reinterpret_cast<const T*>(bytes);
  const auto [count, length, step, spacing] = lines;
  if (step != 1) {
    ArgMaxAcrossLines(x, count, length, step, 1, positions);
  } else if (length < kShortRow) {
    for (int64_t j = 0; j < count; j += kShortRowsAtOnce) {
      ArgMaxAcrossLines(x + j * spacing, std::min(kShortRowsAtOnce, count - j), length, 1, spacing,
                        positions + j);
    }
  } else {
    for (int64_t j = 0; j < count; ++j) positions[j] = ArgMaxOfLongRow(x + j * spacing, length);
  }
}

template <class T>
void WriteIota(int64_t begin, int64_t end, std::byte* out) {
  for (int64_t i = begin; i < end; ++i) reinterpret_cast<T*>(out)[i] = static_cast<T>(i);
}

template <class T>
bool AllFinite(const std::byte* bytes, int64_t count) {
  KeyOf<T> bad = 0;
  if constexpr (std::is_floating_point_v<T>) {
    for (int64_t i = 0; i < count; ++i)
      bad |= !IsFiniteNumber(reinterpret_cast<const T*>(bytes)[i]);
  }
  return bad == 0;
}

inline bool AllBelow(const int64_t* indices, int64_t count, int64_t end) {
  const int64_t last = std::max<int64_t>(end, 0) - 1;
  int64_t signs = 0;
  for (int64_t i = 0; i < count; ++i) signs |= indices[i] | (last - indices[i]);
  return signs >= 0;
}

inline int64_t CountTrueFlags(const uint8_t* flags, int64_t count) {
  constexpr int64_t kBlock = 1 << 15;  // Its count fits in a narrow lane.
  int64_t total = 0;
  for (int64_t start = 0; start < count; start += kBlock) {
    uint16_t part = 0;
    for (int64_t i = start, end = std::min(start + kBlock, count); i < end; ++i)
      part += flags[i] != 0;
    total += part;
  }
  return total;
}

inline OrderFunctions FindOrderFunctions(DType dtype) {
  return VisitDType(dtype, []<class Element>(Element) -> OrderFunctions {
    using T = std::conditional_t<std::is_same_v<Element, bool>, uint8_t, Element>;
    return {RangeOfKeys<T>, PackKeys<T>, ArgMaxOfLines<T>, RecurAlongLines<T>, WriteIota<T>,
            AllFinite<T>,   SortPacked,  FilterPacked,     AllBelow,           CountTrueFlags};
  });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
