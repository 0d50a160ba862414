// The vector type that the tuned kernels use, and how a step finds its rows.
#if defined(OARLOCK_CPU_LANES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_LANES_INL_H_
#undef OARLOCK_CPU_LANES_INL_H_
#else
#define OARLOCK_CPU_LANES_INL_H_
#endif

#include <hwy/highway.h>

#include <array>
#include <utility>

#include "operators/cpu/simd/vector_library.h"
#include "operators/lanes/highway-inl.h"

// A test builds the library with narrower vectors, to show that their width changes no bit.
#ifndef OARLOCK_VECTOR_BYTES
#define OARLOCK_VECTOR_BYTES 64
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <class T>
using Tag = hn::CappedTag<T, OARLOCK_VECTOR_BYTES / sizeof(T)>;

template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

// The number of elements in a cache line.
template <class T>
inline constexpr int64_t kLine = 64 / sizeof(T);

// Loads the first `count` lanes, where `count` is less than a full vector. The other lanes are
// zero, and their memory is not read.
template <class D, class T>
HWY_INLINE hn::Vec<D> LoadFirst(D d, const T* from, int64_t count) {
  if constexpr (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2) {
    return hn::MaskedLoad(hn::FirstN(d, count), d, from);
  } else {
    std::array<T, hn::MaxLanes(D())> lanes = {};
    for (int64_t j = 0; j < std::ssize(lanes); ++j) {
      if (j < count) lanes[j] = from[j];
    }
    return hn::LoadU(d, lanes.data());
  }
}

template <class T>
HWY_INLINE hn::Vec<Tag<T>> LoadFirst(const T* from, int64_t count) {
  return LoadFirst(Tag<T>(), from, count);
}

template <class T>
HWY_INLINE void StoreFirst(hn::Vec<Tag<T>> values, T* to, int64_t count) {
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<T, kLanes<T>> lanes;
  hn::StoreU(values, Tag<T>(), lanes.data());
  for (int64_t j = 0; j < kLanes<T>; ++j) {
    if (j < count) to[j] = lanes[j];
  }
#else
  hn::BlendedStore(values, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
#endif
}

// The rows of one operand of a step. The address and stride are copied here so that the compiler
// can keep them in registers.
template <class T>
struct Rows {
  HWY_INLINE Rows(const VectorStep& step, std::byte* const* pointers, size_t index)
      : Rows(pointers, step.operands[index]) {}
  HWY_INLINE Rows(std::byte* const* pointers, const VectorStep::Operand& operand,
                  int64_t offset = 0)
      : first(reinterpret_cast<T*>(pointers[operand.pointer]) + offset),
        stride(operand.row_stride) {}

  static HWY_INLINE Rows Ahead(const VectorStep& step, std::byte* const* pointers) {
    return {pointers, step.ahead, step.ahead_offset};
  }

  HWY_INLINE T* operator[](int64_t row) const { return first + row * stride; }

  T* first;
  int64_t stride;
};

constexpr bool IsSet(unsigned bits, size_t index) { return (bits >> index & 1) != 0; }

// Selects the instantiation of an elementwise `Family` that matches the form's broadcast inputs.
// Any subset of the inputs may be broadcast, except all of them.
template <class Family, unsigned kBroadcast = 0, size_t... kInput>
VectorFunction Choose(const VectorForm& form, std::index_sequence<kInput...> inputs) {
  if (form.single) return Family::template Single<kInput...>;
  if (form.broadcast == kBroadcast) return Family::template Run<kBroadcast, kInput...>;
  if constexpr (kBroadcast + 2 < (1U << sizeof...(kInput)))
    return Choose<Family, kBroadcast + 1>(form, inputs);
  return nullptr;
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
