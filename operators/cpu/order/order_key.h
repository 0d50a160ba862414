// Integers that compare as sorting orders elements: NaN comes last, and the two zeros are equal.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace oarlock::cpu {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;

template <class T>
[[gnu::always_inline]] inline KeyOf<T> OrderKey(T x) {
  using Key = KeyOf<T>;
  if constexpr (std::is_floating_point_v<T>) {
    constexpr Key kLast = std::numeric_limits<Key>::max();
    constexpr auto kInfinity = std::bit_cast<Key>(std::numeric_limits<T>::infinity());
    const auto bits = __builtin_bit_cast(Key, x);
    const Key magnitude = bits & kLast;
    const Key sign = bits >> std::numeric_limits<Key>::digits;
    // A choice by masks, since g++ does not vectorise the maximum of a conditional expression.
    const Key is_nan = (kInfinity - magnitude) >> std::numeric_limits<Key>::digits;
    return (((magnitude ^ sign) - sign) & ~is_nan) | (kLast & is_nan);
  } else {
    return x;
  }
}

// Packs a key and its position into one number, so that no two are equal and any sort is stable:
//
//   001 | the key's distance from the least key, without its `dropped` lowest bits | position
//
// With those first three bits it is a normal float64, and compares as its bits do. Vectors have a
// minimum and a maximum for float64, which AVX2 lacks for 64-bit integers.
struct Packing {
  static constexpr int kBits = 61;
  static constexpr uint64_t kFirst = uint64_t{1} << kBits;
  static constexpr uint64_t kEnd = 2 * kFirst;

  int position_bits;
  int64_t flip;  // All ones for a descending order, and otherwise 0.
  int64_t least = 0;
  int dropped = 0;

  [[gnu::always_inline]] uint64_t Distance(int64_t key) const { return (key ^ flip) - least; }
  [[gnu::always_inline]] double Pack(uint64_t key_bits, int64_t position) const {
    return __builtin_bit_cast(double, kFirst | key_bits << position_bits | position);
  }
  uint64_t PositionMask() const { return (uint64_t{1} << position_bits) - 1; }
  int64_t Position(double packed) const {
    return static_cast<int64_t>(std::bit_cast<uint64_t>(packed) & PositionMask());
  }
};

}  // namespace oarlock::cpu
