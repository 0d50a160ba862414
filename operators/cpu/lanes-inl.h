// The vector type that the tuned kernels use, and how a step finds its rows.
#if defined(OARLOCK_CPU_LANES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_LANES_INL_H_
#undef OARLOCK_CPU_LANES_INL_H_
#else
#define OARLOCK_CPU_LANES_INL_H_
#endif

#include <hwy/highway.h>

#include "operators/cpu/vector_library.h"

// A test builds the library with narrower vectors, to show that their width changes no bit.
#ifndef OARLOCK_VECTOR_BYTES
#define OARLOCK_VECTOR_BYTES 64
#endif

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::CappedTag<T, OARLOCK_VECTOR_BYTES / sizeof(T)>;

template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(Tag<T>());

// Operand `index` of a step. It is a copy, which the compiler can keep in registers.
template <class T>
struct Rows {
  HWY_INLINE Rows(const VectorStep& step, std::byte* const* pointers, size_t index)
      : first(reinterpret_cast<T*>(pointers[step.operands[index].pointer])),
        stride(step.operands[index].row_stride) {}

  HWY_INLINE T* operator[](int64_t row) const { return first + row * stride; }

  T* first;
  int64_t stride;
};

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
