#include "operators/lanes/scalar_math.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

namespace oarlock {
namespace {

using Wide = unsigned __int128;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The bits of 2 / pi, starting 64 bits before the binary point.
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

// The sum over i of x^i / (first + i * stride)!, as far as kInverseFactorials reaches.
double Series(double x, int first, int stride) {
  double sum = 0;
  const int terms = (static_cast<int>(kInverseFactorials.size()) - 1 - first) / stride;
  for (int i = terms; i >= 0; --i) sum = sum * x + kInverseFactorials[first + i * stride];
  return sum;
}

}  // namespace

// Payne-Hanek range reduction: x is multiplied only by those bits of 2 / pi that affect the product
// modulo 4.
double LargeArgumentSine(double x, double is_cosine) {
  const bool cosine = is_cosine == 1;
  if (!std::isfinite(x)) return kNan;
  if (std::abs(x) < 1) return 0;
  const auto bits = std::bit_cast<uint64_t>(std::abs(x));
  const uint64_t mantissa = (bits & ((uint64_t{1} << 52) - 1)) | uint64_t{1} << 52;
  const int position = static_cast<int>(bits >> 52) - 1075 + 62;
  // |x| * 2 / pi modulo 4, in fixed point with 2 integer bits and 126 fraction bits.
  const Wide turns = (Wide{mantissa * DigitsFrom(position)} << 64) +
                     Wide{mantissa} * DigitsFrom(position + 64) +
                     (Wide{mantissa} * DigitsFrom(position + 128) >> 64);
  const auto quadrant = static_cast<unsigned>((turns + (Wide{1} << 125)) >> 126) + (cosine ? 1 : 0);
  const double r =
      static_cast<double>(static_cast<__int128>(turns << 2)) * (0x1p-129 * std::numbers::pi);
  const double value = quadrant % 2 == 0 ? r * Series(-r * r, 1, 2) : Series(-r * r, 0, 2);
  return ((quadrant & 2) != 0) != (x < 0 && !cosine) ? -value : value;
}

double TruncatedRemainder(double x, double y) { return std::fmod(x, y); }

}  // namespace oarlock
