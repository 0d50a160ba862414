// Division as Python defines it, on one element.
#pragma once

#include <cmath>
#include <type_traits>
#include <utility>

namespace oarlock {

// The quotient rounded down, and the remainder with the divisor's sign. Every step is exact.
template <class T>
[[gnu::always_inline]] inline std::pair<T, T> DivMod(T a, T b) {
  T quotient = 0;
  T remainder = 0;
  if constexpr (std::is_floating_point_v<T>) {
    remainder = std::fmod(a, b);
    quotient = b == 0 ? a / b : std::round((a - remainder) / b);
  } else if (std::is_signed_v<T> && b == T(-1)) {
    quotient = -a;  // The hardware traps on the lowest integer over -1.
  } else if (b != 0) {
    quotient = a / b;
    remainder = a % b;
  }
  const bool wraps = (b != 0) & (remainder != 0) & ((remainder > 0) != (b > 0));
  return {quotient - T(wraps), wraps ? remainder + b : remainder};
}

}  // namespace oarlock
