// Elementary functions that are too rare, or too branchy, to vectorise. They use only exactly
// rounded operations, so every machine gives the same bits, which libm does not promise.
#pragma once

#include <array>
#include <cstddef>

namespace oarlock::cpu {

inline constexpr auto kInverseFactorials = [] {
  std::array<double, 20> inverses{};
  double factorial = 1;
  for (std::size_t k = 0; k < inverses.size(); ++k, factorial *= static_cast<double>(k))
    inverses[k] = 1 / factorial;
  return inverses;
}();

// The sine or the cosine of a number of size 1 or more, however large.
double FarSine(double x, bool cosine);

// With the special cases of C's pow.
double ScalarPower(double base, double exponent);

}  // namespace oarlock::cpu
