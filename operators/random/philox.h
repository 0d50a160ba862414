// Philox 4x32-10 (Salmon et al., SC 2011): 128 random bits from a 128-bit counter and a 64-bit key.
#pragma once

#include <array>
#include <cstdint>

namespace oarlock {

using PhiloxWords = std::array<uint32_t, 4>;

inline constexpr int kPhiloxRounds = 10;
inline constexpr std::array<uint32_t, 2> kPhiloxFactors = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::array<uint32_t, 2> kPhiloxKeySteps = {0x9E3779B9, 0xBB67AE85};

[[gnu::always_inline]] inline PhiloxWords Philox(uint64_t key, uint64_t low, uint64_t high) {
  auto w0 = static_cast<uint32_t>(low);
  auto w1 = static_cast<uint32_t>(low >> 32);
  auto w2 = static_cast<uint32_t>(high);
  auto w3 = static_cast<uint32_t>(high >> 32);
  auto k0 = static_cast<uint32_t>(key);
  auto k1 = static_cast<uint32_t>(key >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const uint64_t first = uint64_t{kPhiloxFactors[0]} * w0;
    const uint64_t second = uint64_t{kPhiloxFactors[1]} * w2;
    w0 = static_cast<uint32_t>(second >> 32) ^ w1 ^ k0;
    w1 = static_cast<uint32_t>(second);
    w2 = static_cast<uint32_t>(first >> 32) ^ w3 ^ k1;
    w3 = static_cast<uint32_t>(first);
    k0 += kPhiloxKeySteps[0];
    k1 += kPhiloxKeySteps[1];
  }
  return {w0, w1, w2, w3};
}

// How many numbers in [0, 1) one counter gives.
template <class T>
inline constexpr int64_t kUnitsPerCounter = sizeof(PhiloxWords) / sizeof(T);

// The `index`th of them.
template <class T>
[[gnu::always_inline]] inline T Unit(const PhiloxWords& words, int64_t index) {
  if constexpr (sizeof(T) == 4) {
    return static_cast<T>(static_cast<int32_t>(words[index] >> 8)) * 0x1p-24F;
  } else {
    const uint64_t bits = uint64_t{words[2 * index + 1]} << 32 | words[2 * index];
    return static_cast<T>(static_cast<int64_t>(bits >> 11)) * 0x1p-53;
  }
}

}  // namespace oarlock
