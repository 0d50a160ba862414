// The cases of elementary functions that are too rare to vectorise. They use only exactly rounded
// operations, so every machine gives the same bits, which libm does not promise.
#pragma once

#include <array>
#include <cstddef>

namespace oarlock {

inline constexpr auto kInverseFactorials = [] {
  std::array<double, 20> inverses{};
  double factorial = 1;
  for (std::size_t k = 0; k < inverses.size(); ++k, factorial *= static_cast<double>(k))
    inverses[k] = 1 / factorial;
  return inverses;
}();

using RareFunction = double (*)(double x, double y);

// The sine of any x with |x| >= 1, however large, or the cosine if `is_cosine` is 1.
double LargeArgumentSine(double x, double is_cosine);
// C's fmod, which is exact.
double TruncatedRemainder(double x, double y);

}  // namespace oarlock
