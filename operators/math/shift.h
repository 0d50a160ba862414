// Shifts of one integer. A count that is negative, or at least the width, shifts all bits out.
#pragma once

#include <algorithm>
#include <type_traits>

namespace oarlock {

template <class T>
[[gnu::always_inline]] inline T ShiftLeft(T x, T count) {
  using Bits = std::make_unsigned_t<T>;
  const auto steps = static_cast<Bits>(count);
  return steps < 8 * sizeof(T) ? static_cast<T>(static_cast<Bits>(x) << steps) : T{0};
}

// Copies of the sign come in from the left.
template <class T>
[[gnu::always_inline]] inline T ShiftRight(T x, T count) {
  using Bits = std::make_unsigned_t<T>;
  constexpr Bits kMostSteps = 8 * sizeof(T) - (std::is_signed_v<T> ? 1 : 0);
  return static_cast<T>(x >> std::min(static_cast<Bits>(count), kMostSteps));
}

}  // namespace oarlock
