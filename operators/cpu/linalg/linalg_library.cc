#include "operators/cpu/linalg/linalg_library.h"

#include "operators/cpu/simd/vector_library.h"

// Highway compiles this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/linalg/linalg_library.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

#include "operators/cpu/linalg/leaves-inl.h"
#include "operators/cpu/linalg/small_matrices-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <class T>
LinalgFunctions<T> FindLinalgFunctions() {
  return {kLanes<T>,         SmallLu<T>,        SmallCholesky<T>, SmallSolve<T>,
          SubstituteLeaf<T>, EliminatePanel<T>, CopyMatrix<T>,    ExchangeRows<T>};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

template <class T>
LinalgFunctions<T> LinalgFunctionsFor(Isa wanted) {
  [[maybe_unused]] const std::string_view isa = LibraryFor(wanted).isa;
#if HWY_TARGETS & HWY_AVX3
  if (isa == "avx512") return N_AVX3::FindLinalgFunctions<T>();
#endif
#if HWY_TARGETS & HWY_AVX2
  if (isa == "avx2") return N_AVX2::FindLinalgFunctions<T>();
#endif
  return HWY_STATIC_DISPATCH(FindLinalgFunctions<T>)();
}

template LinalgFunctions<float> LinalgFunctionsFor(Isa);
template LinalgFunctions<double> LinalgFunctionsFor(Isa);

}  // namespace oarlock::cpu
#endif
