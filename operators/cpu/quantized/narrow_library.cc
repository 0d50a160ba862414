#include "operators/cpu/quantized/narrow_library.h"

#include "operators/cpu/simd/vector_library.h"

// Highway compiles this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/quantized/narrow_library.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

#include "operators/cpu/quantized/bytes-inl.h"
#include "operators/cpu/quantized/depthwise_bytes-inl.h"
#include "operators/cpu/quantized/rounded-inl.h"
#include "operators/cpu/quantized/runs-inl.h"
#include "operators/cpu/quantized/unpack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {
namespace {

template <bool kVnni>
void MultiplyBytes(const ByteBlock& block) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if constexpr (!kVnni) MultiplyByRuns(block);
#endif
  if constexpr (!kAddsInHalves<kVnni>) MultiplyInOrder<kVnni>(block);
  SubtractZeroPoints(block);
}

template <bool kVnni>
constexpr NarrowFunctions kNarrowFunctions = {CopyPatches,
                                              MultiplyBytes<kVnni>,
                                              MultiplyDepthwise<kVnni>,
                                              FindByteLine,
                                              Unpack,
                                              MultiplyCompressed<>,
                                              RoundRows,
                                              MultiplyRounded<kVnni>};

}  // namespace
}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace oarlock::cpu {

NarrowFunctions NarrowFunctionsFor(Isa wanted, [[maybe_unused]] bool uses_vnni) {
  [[maybe_unused]] const std::string_view isa = LibraryFor(wanted).isa;
#if HWY_TARGETS & HWY_AVX3
  if (isa == "avx512") {
    return uses_vnni && __builtin_cpu_supports("avx512vnni") ? N_AVX3::kNarrowFunctions<true>
                                                             : N_AVX3::kNarrowFunctions<false>;
  }
#endif
#if HWY_TARGETS & HWY_AVX2
  if (isa == "avx2") {
    return uses_vnni && __builtin_cpu_supports("avxvnni") ? N_AVX2::kNarrowFunctions<true>
                                                          : N_AVX2::kNarrowFunctions<false>;
  }
#endif
  return HWY_STATIC_DISPATCH(kNarrowFunctions)<false>;
}

}  // namespace oarlock::cpu
#endif
