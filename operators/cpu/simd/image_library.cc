#include "operators/cpu/image_library.h"

#include "operators/cpu/vector_library.h"

// Highway compiles this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/image_library.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

#include "operators/cpu/image-inl.h"

#if HWY_ONCE
namespace oarlock::cpu {

ImageFunctions ActiveImageFunctions(DType dtype) {
  [[maybe_unused]] const std::string_view isa = ActiveLibrary().isa;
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
