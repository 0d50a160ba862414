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

#include "operators/cpu/simd/elementwise-inl.h"
#include "operators/cpu/simd/product-inl.h"
#include "operators/cpu/simd/reduce-inl.h"
#include "operators/cpu/simd/softmax-inl.h"
#include "operators/random/philox.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <class T>
void RandomUnitsOf(uint64_t key, int64_t first, int64_t count, T* out) {
  // Philox counters per batch. The compiler vectorises across them, one per lane.
  constexpr int64_t kCounters = 32;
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
  VisitFloat(dtype,
             [&]<class T>(T) { RandomUnitsOf(key, first, count, reinterpret_cast<T*>(out)); });
}

inline VectorFunction Find(const VectorForm& form) {
  return form.reduce == VectorForm::Reduce::kNone ? FindElementwise(form) : FindReduction(form);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace oarlock::cpu::HWY_NAMESPACE {

constexpr VectorLibrary MakeLibrary(std::string_view isa) {
  return {isa, Find, FindProduct, RandomUnits, Softmax};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE

#endif
