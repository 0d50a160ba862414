// The operations that the elementary functions need besides Highway's own, on its vectors.
// tracing.cc has the same on symbolic ones.
#if defined(OARLOCK_LANES_HIGHWAY_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_LANES_HIGHWAY_INL_H_
#undef OARLOCK_LANES_HIGHWAY_INL_H_
#else
#define OARLOCK_LANES_HIGHWAY_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <cmath>

#include "operators/lanes/scalar_math.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// AtMost and AtLeast return `x` on a tie or if either argument is NaN. x86's min and max
// instructions return their second operand in those cases, so `x` is passed second.
template <class V>
HWY_INLINE V AtMost(V x, V limit) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) return hn::Min(limit, x);
  return hn::IfThenElse(hn::Gt(x, limit), limit, x);
}

template <class V>
HWY_INLINE V AtLeast(V x, V limit) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) return hn::Max(limit, x);
  return hn::IfThenElse(hn::Lt(x, limit), limit, x);
}

// These treat the lanes of a vector of floats as integers.
template <int kBits, class D, class V>
HWY_INLINE V ShiftBitsLeft(D d, V x) {
  return hn::BitCast(d, hn::ShiftLeft<kBits>(hn::BitCast(hn::RebindToUnsigned<D>(), x)));
}

template <int kBits, class D, class V>
HWY_INLINE V ShiftBitsRight(D d, V x) {
  return hn::BitCast(d, hn::ShiftRight<kBits>(hn::BitCast(hn::RebindToUnsigned<D>(), x)));
}

template <class D, class V>
HWY_INLINE V AddBits(D d, V a, V b) {
  const hn::RebindToUnsigned<D> bits;
  return hn::BitCast(d, hn::Add(hn::BitCast(bits, a), hn::BitCast(bits, b)));
}

template <class D, class Function, class... V>
HWY_INLINE auto MapLanes(D d, const Function& function, V... vectors) {
  std::array<std::array<hn::TFromD<D>, hn::MaxLanes(D())>, sizeof...(V) + 1> lanes;
  size_t stored = 0;
  (hn::StoreU(vectors, d, lanes[stored++].data()), ...);
  for (size_t j = 0; j < lanes.back().size(); ++j) lanes.back()[j] = function(lanes, j);
  return hn::LoadU(d, lanes.back().data());
}

// a * b + c with one rounding, also where MulAdd has two.
template <class D, class V>
HWY_INLINE V FusedMulAdd([[maybe_unused]] D d, V a, V b, V c) {
#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
  return hn::MulAdd(a, b, c);
#else
  return MapLanes(
      d, [](const auto& in, size_t j) { return std::fma(in[0][j], in[1][j], in[2][j]); }, a, b, c);
#endif
}

// Returns `usual`, but function(x, y) in the lanes where `rare` is set.
template <class D, class M, class V>
HWY_INLINE V WhereRare(D d, M rare, V usual, RareFunction function, V x, V y) {
  if (HWY_LIKELY(hn::AllFalse(d, rare))) return usual;
  const auto of_lane = [function](const auto& in, size_t j) {
    return static_cast<hn::TFromD<D>>(function(in[0][j], in[1][j]));
  };
  return hn::IfThenElse(rare, MapLanes(d, of_lane, x, y), usual);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
