#include "operators/cpu/simd/image_library.h"

#include "operators/cpu/simd/vector_library.h"

// Highway compiles this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/image_library.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

#include "operators/cpu/simd/image-inl.h"

#if HWY_ONCE
namespace oarlock::cpu {

ImageFunctions ImageFunctionsFor(Isa wanted, DType dtype) {
  [[maybe_unused]] const std::string_view isa = LibraryFor(wanted).isa;
#if HWY_TARGETS & HWY_AVX3
  if (isa == "avx512") return N_AVX3::FindImageFunctions(dtype);
#endif
#if HWY_TARGETS & HWY_AVX2
  if (isa == "avx2") return N_AVX2::FindImageFunctions(dtype);
#endif
  return HWY_STATIC_DISPATCH(FindImageFunctions)(dtype);
}

}  // namespace oarlock::cpu
#endif
