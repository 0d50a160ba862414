#include "operators/cpu/random_library.h"

#include <algorithm>
#include <array>

#include "operators/cpu/simd/vector_library.h"
#include "operators/random/philox.h"

// Highway compiles this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/random_library.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// The counters that are drawn at a time.
constexpr int64_t kBatch = 16;

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

template <class T>
HWY_INLINE void DrawBatch(uint64_t key, int64_t counter, T* out) {
  for (int64_t i = 0; i < kBatch; ++i) {
    const PhiloxWords words = Philox(key, counter + i, 0);
    for (int64_t j = 0; j < kUnitsPerCounter<T>; ++j) *out++ = Unit<T>(words, j);
  }
}

#else

namespace hn = hwy::HWY_NAMESPACE;
using Pairs = hn::CappedTag<uint64_t, kBatch / 2>;
using Words = hn::Repartition<uint32_t, Pairs>;

// Philox for a counter in each lane. A word is the lower half of its lane, and the upper half is
// ignored, so a round needs no shuffle.
struct PhiloxLanes {
  hn::Vec<Pairs> w0, w1, w2, w3;

  static HWY_INLINE PhiloxLanes From(int64_t counter) {
    const auto counters = hn::Add(hn::Set(Pairs(), counter), hn::Iota(Pairs(), 0));
    return {counters, hn::ShiftRight<32>(counters), hn::Zero(Pairs()), hn::Zero(Pairs())};
  }

  HWY_INLINE void Round(hn::Vec<Pairs> k0, hn::Vec<Pairs> k1) {
    const auto first = hn::MulEven(hn::BitCast(Words(), w0), hn::Set(Words(), kPhiloxFactors[0]));
    const auto second = hn::MulEven(hn::BitCast(Words(), w2), hn::Set(Words(), kPhiloxFactors[1]));
    w0 = hn::Xor(hn::ShiftRight<32>(second), hn::Xor(w1, k0));
    w1 = second;
    w2 = hn::Xor(hn::ShiftRight<32>(first), hn::Xor(w3, k1));
    w3 = first;
  }

  // Stores the four words of each counter in order.
  HWY_INLINE void Store(uint64_t* to) const {
    hn::StoreInterleaved2(Joined(w0, w1), Joined(w2, w3), Pairs(), to);
  }

  static HWY_INLINE hn::Vec<Pairs> Joined(hn::Vec<Pairs> low, hn::Vec<Pairs> high) {
    return hn::Or(hn::And(low, hn::Set(Pairs(), 0xFFFFFFFF)), hn::ShiftLeft<32>(high));
  }
};

// As Unit does.
HWY_INLINE void StoreUnits(hn::Vec<Pairs> bits, float* to) {
  const hn::Repartition<float, Pairs> d;
  const auto whole = hn::ShiftRight<8>(hn::BitCast(Words(), bits));
  const auto number = hn::ConvertTo(d, hn::BitCast(hn::RebindToSigned<Words>(), whole));
  hn::StoreU(hn::Mul(number, hn::Set(d, 0x1p-24F)), d, to);
}

HWY_INLINE void StoreUnits(hn::Vec<Pairs> bits, double* to) {
  const hn::Repartition<double, Pairs> d;
  const auto whole = hn::BitCast(hn::RebindToSigned<Pairs>(), hn::ShiftRight<11>(bits));
  hn::StoreU(hn::Mul(hn::ConvertTo(d, whole), hn::Set(d, 0x1p-53)), d, to);
}

template <class T>
HWY_INLINE void DrawBatch(uint64_t key, int64_t counter, T* out) {
  constexpr int64_t kLanes = hn::MaxLanes(Pairs());
  std::array<uint64_t, 2 * kBatch> bits;
  // Two vectors at a time hide each other's latency.
  for (int64_t i = 0; i < kBatch; i += 2 * kLanes) {
    PhiloxLanes a = PhiloxLanes::From(counter + i);
    PhiloxLanes b = PhiloxLanes::From(counter + i + kLanes);
    auto k0 = hn::Set(Pairs(), key);
    auto k1 = hn::Set(Pairs(), key >> 32);
    for (int round = 0; round < kPhiloxRounds; ++round) {
      a.Round(k0, k1);
      b.Round(k0, k1);
      k0 = hn::Add(k0, hn::Set(Pairs(), kPhiloxKeySteps[0]));
      k1 = hn::Add(k1, hn::Set(Pairs(), kPhiloxKeySteps[1]));
    }
    a.Store(&bits[2 * i]);
    b.Store(&bits[2 * (i + kLanes)]);
  }
  for (int64_t i = 0; i < 2 * kBatch; i += kLanes)
    StoreUnits(hn::LoadU(Pairs(), &bits[i]), out + i * kUnitsPerCounter<T> / 2);
}

#endif

template <class T>
void DrawUnits(uint64_t key, int64_t first, int64_t count, T* out) {
  constexpr int64_t kUnits = kBatch * kUnitsPerCounter<T>;
  const int64_t end = first + count;
  for (int64_t start = first - first % kUnitsPerCounter<T>; start < end; start += kUnits) {
    const bool is_whole = start >= first && start + kUnits <= end;
    std::array<T, kUnits> units;
    DrawBatch(key, start / kUnitsPerCounter<T>, is_whole ? out + (start - first) : units.data());
    if (is_whole) continue;
    const int64_t from = std::max(start, first);
    std::copy(units.begin() + (from - start), units.begin() + std::min(kUnits, end - start),
              out + (from - first));
  }
}

void Draw(DType dtype, int64_t key, int64_t first, int64_t count, std::byte* out) {
  VisitFloat(dtype, [&]<class T>(T) { DrawUnits(key, first, count, reinterpret_cast<T*>(out)); });
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

DrawFunction DrawFunctionFor(Isa wanted) {
  [[maybe_unused]] const std::string_view isa = LibraryFor(wanted).isa;
#if HWY_TARGETS & HWY_AVX3
  if (isa == "avx512") return N_AVX3::Draw;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (isa == "avx2") return N_AVX2::Draw;
#endif
  return HWY_STATIC_DISPATCH(Draw);
}

}  // namespace oarlock::cpu
#endif
