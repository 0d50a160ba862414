#include "operators/cpu/simd/vector_library.h"

#include "framework/error.h"
#include "framework/flags.h"

// Highway compiles this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/vector_library.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

#include "operators/cpu/simd/library-inl.h"

#if HWY_ONCE
namespace oarlock::cpu {

const VectorLibrary& LibraryFor(Isa wanted) {
  [[maybe_unused]] static const int64_t supported = hwy::SupportedTargets();
  const std::string_view isa = Name(wanted);
  const bool best = wanted == Isa::kAuto || wanted == Isa::kReference;
#if HWY_TARGETS & HWY_AVX3
  static constexpr VectorLibrary avx512 = N_AVX3::MakeLibrary("avx512");
  if ((supported & HWY_AVX3) != 0 && (best || isa == avx512.isa)) return avx512;
#endif
#if HWY_TARGETS & HWY_AVX2
  static constexpr VectorLibrary avx2 = N_AVX2::MakeLibrary("avx2");
  if ((supported & HWY_AVX2) != 0 && (best || isa == avx2.isa)) return avx2;
#endif
  static constexpr VectorLibrary portable = HWY_STATIC_DISPATCH(MakeLibrary)("portable");
  if (best || isa == portable.isa) return portable;
  Fail(ErrorKind::kValue, "FLAGS_cpu_isa is ", isa, ", which this CPU does not have");
}

}  // namespace oarlock::cpu
#endif
