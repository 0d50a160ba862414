// The building blocks of fused kernels. For each ElementwiseOp named x there is a function op_x,
// whose first template argument is its result type. The reduction that combines with x is reduce_x.
// The elementary functions of floats are only declared. Each kernel brings those that it needs.
#pragma once

#include "bits.cuh"
#include "short_floats.cuh"

// Converts to a type whose arithmetic wraps around on overflow. Floats are unchanged.
template <class T>
typename Limits<T>::Wrapping Wrapping(T x) {
  return static_cast<typename Limits<T>::Wrapping>(x);
}

// Long sums of floats are kept as doubles.
template <class T>
struct Widened {
  using Type = T;
};
template <>
struct Widened<float> {
  using Type = double;
};
template <class T>
using Wide = typename Widened<T>::Type;

// The quotient rounded down, and the remainder with the divisor's sign.
template <class T>
struct Division {
  T quotient = 0;
  T remainder = 0;

  Division(T a, T b) {
    if constexpr (kIsFloat<T>) {
      remainder = fmod(a, b);
      quotient = b == 0 ? a / b : round((a - remainder) / b);
    } else if (sizeof(T) > 1 && b == static_cast<T>(-1)) {
      quotient = 0 - Wrapping(a);
    } else if (b != 0) {
      quotient = a / b;
      remainder = a % b;
    }
    if (b != 0 && remainder != 0 && (remainder > 0) != (b > 0)) {
      quotient -= 1;
      remainder += b;
    }
  }
};

template <class T>
T op_power(T base, T exponent) {
  if (static_cast<i64>(exponent) < 0 && base != 1 && base != static_cast<T>(-1)) return 0;
  auto result = Wrapping<T>(1);
  auto square = Wrapping(base);
  for (auto bits = static_cast<u64>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

// Matches the conversions of operators/convert.h.
template <class To, class From>
To op_cast(From x) {
  if constexpr (kIsShortFloat<From>) {
    return op_cast<To>(x.Widened());
  } else if constexpr (kIsShortFloat<To>) {
    return To::Nearest(x);
  } else if constexpr (kIsFloat<From> && static_cast<To>(0.5) == 0) {
    const auto limit = static_cast<From>(sizeof(To) == 8 ? 0x1p63 : 0x1p31);
    return static_cast<To>(static_cast<i64>(x > -limit && x < limit ? x : -limit));
  } else {
    return static_cast<To>(x);
  }
}

// Matches the generator of operators/random/philox.h.
struct Philox {
  u64 first;
  u64 second;

  Philox(u64 key, u64 low, u64 high) : first(low), second(high) {
    auto k0 = static_cast<u32>(key);
    auto k1 = static_cast<u32>(key >> 32);
#pragma unroll
    for (int round = 0; round < 10; ++round, k0 += 0x9E3779B9, k1 += 0xBB67AE85) {
      const u64 a = u64{0xD2511F53} * static_cast<u32>(first);
      const u64 b = u64{0xCD9E8D57} * static_cast<u32>(second);
      first = b << 32 | ((b ^ first) >> 32 ^ k0);
      second = a << 32 | ((a ^ second) >> 32 ^ k1);
    }
  }
};

// clang-format off
template <class T> T op_copy(T x) { return x; }
template <class T> T op_add(T a, T b) { return Wrapping(a) + Wrapping(b); }
template <class T> T op_subtract(T a, T b) { return Wrapping(a) - Wrapping(b); }
template <class T> T op_multiply(T a, T b) { return Wrapping(a) * Wrapping(b); }
template <class T> T op_divide(T a, T b) { return a / b; }
template <class T> T op_masked_multiply(T a, T b) { return a == 0 ? 0 : a * b; }
template <class T> T op_masked_divide(T a, T b) { return a == 0 ? 0 : a / b; }
template <class T> T op_floor_divide(T a, T b) { return Division<T>(a, b).quotient; }
template <class T> T op_remainder(T a, T b) { return Division<T>(a, b).remainder; }
template <class T> T op_negate(T x) { return -Wrapping(x); }
template <class T> T op_abs(T x) { return x <= 0 ? op_subtract<T>(0, x) : x; }
template <class T> T op_maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> T op_minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> T op_exp(T x);
template <class T> T op_log(T x);
template <class T> T op_sqrt(T x) { return sqrt(x); }
template <class T> T op_sin(T x);
template <class T> T op_cos(T x);
template <class T> T op_tanh(T x);
template <class T> T op_sigmoid(T x);
template <class T> T op_erf(T x);
template <class T> T op_atan(T x);
template <class T> T op_floor(T x) { return floor(x); }
template <class T> T op_where(bool condition, T a, T b) { return condition ? a : b; }
template <class T> T op_logical_and(T a, T b) { return a && b; }
template <class T> T op_logical_or(T a, T b) { return a || b; }
template <class T> T op_logical_not(T x) { return !x; }
template <class T> T op_bitwise_and(T a, T b) { return a & b; }
template <class T> T op_bitwise_or(T a, T b) { return a | b; }
template <class T> T op_bitwise_xor(T a, T b) { return a ^ b; }
template <class T> T op_shift_left(T x, T count) { return static_cast<u64>(count) < 8 * sizeof(T) ? Wrapping(x) << count : 0; }
template <class T> T op_shift_right(T x, T count) { return static_cast<u64>(count) < 8 * sizeof(T) ? x >> count : static_cast<i64>(x) >> 63; }
template <class T> T op_fold_key(T key, T number) { return Philox(i64{key}, i64{number}, ~u64{0}).first; }
template <class R, class T> R op_equal(T a, T b) { return a == b; }
template <class R, class T> R op_not_equal(T a, T b) { return a != b; }
template <class R, class T> R op_less(T a, T b) { return a < b; }
template <class R, class T> R op_less_equal(T a, T b) { return a <= b; }

template <class T> struct reduce_add { static T Start() { return 0; } static T Combine(T a, T b) { return op_add(a, b); } };
template <class T> struct reduce_maximum { static T Start() { return Limits<T>::Least(); } static T Combine(T a, T b) { return op_maximum(a, b); } };
template <class T> struct reduce_minimum { static T Start() { return Limits<T>::Most(); } static T Combine(T a, T b) { return op_minimum(a, b); } };
// clang-format on
