// What the generated elementary functions need; see operators/cuda/elementary.h. They hold each
// value as the bits of a float.
#pragma once

#include "prelude.cuh"

template <class T>
constexpr bool kSingle = sizeof(T) == 4;

inline u32 Bits(float x) { return __float_as_int(x); }
inline u64 Bits(double x) { return __double_as_longlong(x); }
inline float Real(u32 bits) { return __int_as_float(static_cast<int>(bits)); }
inline double Real(u64 bits) { return __longlong_as_double(static_cast<i64>(bits)); }
