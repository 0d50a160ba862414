#include "operators/cpu/order/order_library.h"

#include <array>
#include <cstring>

#include "operators/cpu/simd/vector_library.h"

// Highway compiles this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/order/order_library.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

#include "operators/cpu/order/order-inl.h"

#if HWY_ONCE

#if HWY_MAJOR == 1 && HWY_MINOR == 0 && HWY_PATCH <= 3
// Highway's sort is all headers but for this function, which seeds its choice of pivots. The one in
// libhwy_contrib would add 1.6 MB to the wheel, and a system call to each row. The seed cannot
// change a result, and the sort bounds its own depth.
void hwy::Sorter::Fill24Bytes(const void*, size_t count, void* bytes) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  const std::array<uint64_t, 3> seed = {kGoldenRatio, count * kGoldenRatio, ~kGoldenRatio};
  std::memcpy(bytes, seed.data(), sizeof(seed));
}
#endif

namespace oarlock::cpu {

OrderFunctions OrderFunctionsFor(Isa wanted, DType dtype) {
  [[maybe_unused]] const std::string_view isa = LibraryFor(wanted).isa;
#if HWY_TARGETS & HWY_AVX3
  if (isa == "avx512") return N_AVX3::FindOrderFunctions(dtype);
#endif
#if HWY_TARGETS & HWY_AVX2
  if (isa == "avx2") return N_AVX2::FindOrderFunctions(dtype);
#endif
  return HWY_STATIC_DISPATCH(FindOrderFunctions)(dtype);
}

}  // namespace oarlock::cpu
#endif
