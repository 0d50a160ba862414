// Converting one element, with a result that is the same on every machine.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "framework/short_floats.h"

namespace oarlock {

// A float becomes an integer by dropping its fraction. NaN, and a float that is out of range, give
// the lowest int32 or int64; a narrower integer takes the low bits of the int32.
template <class To, class From>
[[gnu::always_inline]] inline To Convert(From x) {
  if constexpr (kIsShortFloat<From>) {
    return Convert<To>(static_cast<float>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr auto kLowest = static_cast<From>(std::numeric_limits<Wide>::min());
    return static_cast<To>(static_cast<Wide>(x > kLowest && x < -kLowest ? x : kLowest));
  } else {
    return static_cast<To>(x);
  }
}

}  // namespace oarlock
