// Gathers one instruction set's functions into a VectorLibrary.
#if defined(OARLOCK_CPU_LIBRARY_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_LIBRARY_INL_H_
#undef OARLOCK_CPU_LIBRARY_INL_H_
#else
#define OARLOCK_CPU_LIBRARY_INL_H_
#endif

#include <hwy/highway.h>

#include "operators/cpu/simd/elementwise-inl.h"
#include "operators/cpu/simd/product-inl.h"
#include "operators/cpu/simd/reduce-inl.h"
#include "operators/cpu/simd/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

inline VectorFunction Find(const VectorForm& form) {
  return form.reduce == VectorForm::Reduce::kNone ? FindElementwise(form) : FindReduction(form);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace oarlock::cpu::HWY_NAMESPACE {

constexpr VectorLibrary MakeLibrary(std::string_view isa) {
  return {isa, Find, FindProduct, Softmax};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE

#endif
