#include "operators/cpu/scalar_math.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace oarlock::cpu {
namespace {

using Wide = unsigned __int128;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The binary digits of 2 / pi, from the 64th before the point.
constexpr std::array<uint64_t, 20> kTwoOverPi = {0,
                                                 0xA2F9836E4E441529,
                                                 0xFC2757D1F534DDC0,
                                                 0xDB6295993C439041,
                                                 0xFE5163ABDEBBC561,
                                                 0xB7246E3A424DD2E0,
                                                 0x06492EEA09D1921C,
                                                 0xFE1DEB1CB129A73E,
                                                 0xE88235F52EBB4484,
                                                 0xE99C7026B45F7E41,
                                                 0x3991D639835339F4,
                                                 0x9C845F8BBDF9283B,
                                                 0x1FF897FFDE05980F,
                                                 0xEF2F118B5A0A6D1F,
                                                 0x6D367ECF27CB09B7,
                                                 0x4F463F669E5FEA2D,
                                                 0x7527BAC7EBE5F17B,
                                                 0x3D0739F78A5292EA,
                                                 0x6BFB5FB11F8D5D08,
                                                 0x56033046FC7B6BAB};

uint64_t DigitsFrom(int position) {
  const Wide pair = Wide{kTwoOverPi[position / 64]} << 64 | kTwoOverPi[position / 64 + 1];
  return static_cast<uint64_t>(pair >> (64 - position % 64));
}

// The sum of x^i / (first + i * stride)!, over the table.
double Series(double x, int first, int stride) {
  double sum = 0;
  const int terms = (static_cast<int>(kInverseFactorials.size()) - 1 - first) / stride;
  for (int i = terms; i >= 0; --i) sum = sum * x + kInverseFactorials[first + i * stride];
  return sum;
}

// A number held as the sum of two, which gives about twice the digits.
struct Pair {
  double high;
  double low = 0;
};

Pair operator+(Pair a, Pair b) {
  const double sum = a.high + b.high;
  const double from_b = sum - a.high;
  const double error = (a.high - (sum - from_b)) + (b.high - from_b) + a.low + b.low;
  const double high = sum + error;
  return {high, error - (high - sum)};
}

Pair operator*(Pair a, Pair b) {
  const double product = a.high * b.high;
  return {product, std::fma(a.high, b.high, -product) + a.high * b.low + a.low * b.high};
}

constexpr Pair kLn2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56};

// By the series of 2 atanh(s), with s = (m - 1) / (m + 1).
Pair Logarithm(double x) {
  int exponent = 0;
  double m = std::frexp(x, &exponent);
  if (m < std::numbers::sqrt2 / 2) {
    m *= 2;
    --exponent;
  }
  const Pair divisor = Pair{m} + Pair{1};
  const double high = (m - 1) / divisor.high;
  const Pair s = {high, (std::fma(-high, divisor.high, m - 1) - high * divisor.low) / divisor.high};
  const Pair square = s * s;
  double tail = 0;
  for (int k = 27; k >= 5; k -= 2) tail = (tail + 2.0 / k) * square.high;
  constexpr Pair kTwoThirds = {0x1.5555555555555p-1, 0x1.5555555555555p-55};
  return kLn2 * Pair{static_cast<double>(exponent)} +
         s * (Pair{2} + square * (kTwoThirds + Pair{tail}));
}

double Exponential(Pair x) {
  const double n = std::round(x.high * std::numbers::log2e);
  const Pair r = x + kLn2 * Pair{-n};
  const Pair result = Pair{1} + r + r * r * (Pair{0.5} + Pair{r.high * Series(r.high, 3, 1)});
  return std::ldexp(result.high, static_cast<int>(n));
}

}  // namespace

// Payne and Hanek's reduction: of 2 / pi, only the digits that matter modulo 4 are multiplied.
double FarSine(double x, bool cosine) {
  if (!std::isfinite(x)) return kNan;
  if (std::abs(x) < 1) return 0;
  const auto bits = std::bit_cast<uint64_t>(std::abs(x));
  const uint64_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{1} << 52;
  const int position = static_cast<int>(bits >> 52) - 1075 + 62;
  // |x| 2 / pi modulo 4, with two digits before the point and 126 after.
  const Wide turns = (Wide{mantissa * DigitsFrom(position)} << 64) +
                     Wide{mantissa} * DigitsFrom(position + 64) +
                     (Wide{mantissa} * DigitsFrom(position + 128) >> 64);
  const auto quadrant = static_cast<unsigned>((turns + (Wide{1} << 125)) >> 126) + (cosine ? 1 : 0);
  const double r =
      static_cast<double>(static_cast<__int128>(turns << 2)) * (0x1p-129 * std::numbers::pi);
  const double value = quadrant % 2 == 0 ? r * Series(-r * r, 1, 2) : Series(-r * r, 0, 2);
  return ((quadrant & 2) != 0) != (x < 0 && !cosine) ? -value : value;
}

double ScalarPower(double base, double exponent) {
  if (exponent == 0 || base == 1) return 1;
  if (std::isnan(base) || std::isnan(exponent)) return kNan;
  const double size = std::abs(base);
  const bool whole = exponent == std::floor(exponent);
  if (base < 0 && size != kInfinity && !whole) return kNan;
  const double sign =
      std::signbit(base) && whole && exponent / 2 != std::floor(exponent / 2) ? -1 : 1;
  if (size == 1) return sign;
  const double extreme = (size > 1) == (exponent > 0) ? kInfinity : 0;
  if (size == 0 || size == kInfinity) return sign * extreme;
  const Pair logarithm = Logarithm(size);
  if (std::abs(logarithm.high * exponent) > 800) return sign * extreme;
  return sign * Exponential(logarithm * Pair{exponent});
}

}  // namespace oarlock::cpu
