// Gathers one instruction set's functions into a VectorLibrary.
#if defined(OARLOCK_CPU_LIBRARY_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_LIBRARY_INL_H_
#undef OARLOCK_CPU_LIBRARY_INL_H_
#else
#define OARLOCK_CPU_LIBRARY_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "operators/cpu/elementwise-inl.h"
#include "operators/cpu/product-inl.h"
#include "operators/cpu/reduce-inl.h"
#include "operators/cpu/softmax-inl.h"
#include "operators/random/philox.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <class T>
void RandomUnitsOf(uint64_t key, int64_t first, int64_t count, T* out) {
  constexpr int64_t kCounters = 32;  // At a time, so that the compiler gives each a lane.
  constexpr int64_t kUnits = kCounters * kUnitsPerCounter<T>;
  for (int64_t start = first - first % kUnits; start < first + count; start += kUnits) {
    std::array<T, kUnits> units;
    for (int64_t i = 0; i < kCounters; ++i) {
      const PhiloxWords words = Philox(key, start / kUnitsPerCounter<T> + i, 0);
      for (int64_t j = 0; j < kUnitsPerCounter<T>; ++j)
        units[i * kUnitsPerCounter<T> + j] = Unit<T>(words, j);
    }
    const int64_t from = std::max(start, first);
    std::copy(units.begin() + (from - start),
              units.begin() + std::min(kUnits, first + count - start), out + (from - first));
  }
}

inline void RandomUnits(DType dtype, int64_t key, int64_t first, int64_t count, std::byte* out) {
  if (dtype == DType::kFloat32)
    return RandomUnitsOf(key, first, count, reinterpret_cast<float*>(out));
  RandomUnitsOf(key, first, count, reinterpret_cast<double*>(out));
}

inline VectorFunction Find(const VectorForm& form) {
  const VectorFunction reduction = FindReduction(form);
  return reduction != nullptr ? reduction : FindElementwise(form);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace oarlock::cpu::HWY_NAMESPACE {

constexpr VectorLibrary MakeLibrary(std::string_view isa) {
  return {isa, Find, FindProduct, RandomUnits, Softmax};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE

#endif
