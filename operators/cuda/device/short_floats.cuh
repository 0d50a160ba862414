// The elements of float16 and bfloat16 tensors, which kernels only move and cast. The conversions
// give the bits of framework/short_floats.h.
#pragma once

#include "bits.cuh"

template <bool kIsBrain>
struct ShortFloat {
  static constexpr u32 kSign = 0x80000000;
  static constexpr u32 kRebias = (127 - 15) << 23;  // From float16's exponent to float's.

  unsigned short bits;

  float Widened() const {
    const u32 high = u32{bits} << 16;
    if constexpr (kIsBrain) {
      return Real(high);
    } else {
      const u32 size = bits & 0x7FFF;
      const u32 normal = (size << 13) + (size >= 0x7C00 ? 2 * kRebias : kRebias);
      const u32 subnormal = Bits(static_cast<float>(size) * 0x1p-24F);
      return Real((high & kSign) | (size < 0x400 ? subnormal : normal));
    }
  }

  static ShortFloat Nearest(float x) {
    constexpr int kDropped = kIsBrain ? 16 : 13;
    const u32 size = Bits(x) & ~kSign;
    const u32 carried = size + (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1);
    u32 rounded = (carried - (kIsBrain ? 0 : kRebias)) >> kDropped;
    if constexpr (!kIsBrain) {
      // The last place of 0.5 is worth as much as the least subnormal float16.
      if (size < Bits(0x1p-14F)) rounded = Bits(Real(size) + 0.5F) - Bits(0.5F);
      if (rounded > 0x7C00) rounded = 0x7C00;
    }
    if (x != x) rounded = kIsBrain ? 0x7FC0 : 0x7E00;
    return {static_cast<unsigned short>((Bits(x) & kSign) >> 16 | rounded)};
  }

  // The float in between is rounded to odd, so that the result is rounded only once.
  static ShortFloat Nearest(double x) {
    const auto nearest = static_cast<float>(x);
    const bool went_outward = x < 0 ? nearest < x : nearest > x;
    return Nearest(Real((Bits(nearest) - (went_outward ? 1U : 0U)) | (nearest != x ? 1U : 0U)));
  }
  static ShortFloat Nearest(int x) { return Nearest(static_cast<double>(x)); }
};

using f16 = ShortFloat<false>;
using bf16 = ShortFloat<true>;

template <class T>
constexpr bool kIsShortFloat = false;
template <bool kIsBrain>
constexpr bool kIsShortFloat<ShortFloat<kIsBrain>> = true;
