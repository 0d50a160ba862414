// What NVRTC has built in, for g++. It includes nothing, since every kernel parses it.
#pragma once

#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static

// As in simulator.h.
struct Thread {
  unsigned index;
  unsigned block;
  void (*barrier)();
};
static const Thread* simulated_thread;

struct Coordinate {
  unsigned x;
};
#define threadIdx (Coordinate{simulated_thread->index})
#define blockIdx (Coordinate{simulated_thread->block})
#define __syncthreads() simulated_thread->barrier()

inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }

#define FROM_LIBM(name)                     \
  template <class... Rest>                  \
  float name(float x, Rest... rest) {       \
    return __builtin_##name##f(x, rest...); \
  }                                         \
  template <class... Rest>                  \
  double name(double x, Rest... rest) {     \
    return __builtin_##name(x, rest...);    \
  }
// clang-format off
FROM_LIBM(cos) FROM_LIBM(fabs) FROM_LIBM(floor) FROM_LIBM(fma) FROM_LIBM(fmod) FROM_LIBM(round)
FROM_LIBM(sin) FROM_LIBM(sqrt)

template <class Arguments> Arguments ArgumentsOf(void (*)(Arguments));

// Follows the kernel.
#define DEFINE_ENTRY                                                       \
  using Given = decltype(ArgumentsOf(run));                                \
  extern "C" const unsigned long argument_bytes = sizeof(Given);           \
  extern "C" void entry(const Thread* thread, const void* arguments) {     \
    simulated_thread = thread;                                             \
    run(*static_cast<const Given*>(arguments));                            \
  }
// clang-format on
