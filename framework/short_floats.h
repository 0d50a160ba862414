// The elements of float16 and bfloat16 tensors. They have no arithmetic of their own: they convert
// to float exactly, and from any number by one rounding to nearest, with ties to even.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

namespace oarlock {

// `kIsBrain` selects bfloat16, which is the upper half of a float. The conversions have no
// branches, so that loops over them vectorise.
template <bool kIsBrain>
class ShortFloat {
 public:
  ShortFloat() = default;
  template <class T>
    requires std::is_arithmetic_v<T>
  [[gnu::always_inline]] constexpr explicit ShortFloat(T number) {
    if constexpr (std::is_same_v<T, float>) {
      bits_ = Rounded(std::bit_cast<uint32_t>(number));
    } else {
      bits_ = Rounded(RoundedToOdd(static_cast<double>(number)));
    }
  }
  [[gnu::always_inline]] constexpr explicit ShortFloat(ShortFloat<!kIsBrain> other)
      : ShortFloat(static_cast<float>(other)) {}

  // NOLINTNEXTLINE(google-explicit-constructor)
  [[gnu::always_inline]] constexpr operator float() const {
    const uint32_t high = uint32_t{bits_} << 16;
    if constexpr (kIsBrain) return std::bit_cast<float>(high);
    const int32_t size = bits_ & 0x7FFF;
    const uint32_t normal = (size << 13) + (size >= 0x7C00 ? 2 * kRebias : kRebias);
    const auto subnormal = std::bit_cast<uint32_t>(static_cast<float>(size) * 0x1p-24F);
    return std::bit_cast<float>((high & kSign) | (size < 0x400 ? subnormal : normal));
  }

 private:
  static constexpr uint32_t kSign = 0x80000000;
  static constexpr uint32_t kInfinity = 0x7F800000;
  static constexpr uint32_t kRebias = (127 - 15) << 23;  // From float16's exponent to float's.

  // The bits of a float whose last bit is set if any digit was lost. Rounding that again to fewer
  // digits gives what rounding `number` would.
  [[gnu::always_inline]] static constexpr uint32_t RoundedToOdd(double number) {
    const auto nearest = static_cast<float>(number);
    const bool went_outward = number < 0 ? nearest < number : nearest > number;
    return (std::bit_cast<uint32_t>(nearest) - (went_outward ? 1 : 0)) |
           (nearest != number ? 1 : 0);
  }

  [[gnu::always_inline]] static constexpr uint16_t Rounded(uint32_t bits) {
    constexpr int kDropped = kIsBrain ? 16 : 13;
    const uint32_t size = bits & ~kSign;
    const uint32_t carried = size + (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1);
    uint32_t rounded = (carried - (kIsBrain ? 0 : kRebias)) >> kDropped;
    if constexpr (!kIsBrain) {
      // The last place of 0.5 is worth as much as the least subnormal float16.
      const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) -
                                 std::bit_cast<uint32_t>(0.5F);
      rounded = size < std::bit_cast<uint32_t>(0x1p-14F) ? subnormal : rounded;
      rounded = rounded < 0x7C00 ? rounded : 0x7C00;
    }
    constexpr uint32_t kNan = kIsBrain ? 0x7FC0 : 0x7E00;
    return static_cast<uint16_t>((bits & kSign) >> 16 | (size > kInfinity ? kNan : rounded));
  }

  uint16_t bits_;
};

using Float16 = ShortFloat<false>;
using BFloat16 = ShortFloat<true>;

template <class T>
inline constexpr bool kIsShortFloat = std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16>;

}  // namespace oarlock
