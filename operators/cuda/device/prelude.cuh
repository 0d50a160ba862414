// The definitions that every kernel includes. NVRTC compiles these files without standard headers,
// and treats every function as a device function. The tests also compile them for the host.
#pragma once

using i64 = long long;
using u64 = unsigned long long;
using u32 = unsigned;
using u8 = unsigned char;
using i8 = signed char;

constexpr int kThreads = 256;  // The number of threads in every block.

// Why a kernel has rejected its data. executor/cuda/stream.h has the same fields.
struct Failure {
  i64 kernel;  // 0 until a kernel fails.
  i64 step;
  i64 segment_start;
  i64 position;
  i64 index;
  i64 size;
};

// Sizes, strides and addresses are all passed as 64-bit words, so that a new shape needs no newly
// compiled kernel.
template <int kWords>
struct Arguments {
  Failure* failure;
  i64 kernel;
  i64 step;
  i64 segment_start;
  i64 words[kWords];
};

// Reads a kernel's arguments in order.
struct Words {
  const i64* next;

  i64 Number() { return *next++; }
  template <class T>
  T* Array() {
    return reinterpret_cast<T*>(*next++);
  }
};

template <class T>
struct Limits;
// clang-format off
template <> struct Limits<bool> { using Wrapping = bool; };
template <> struct Limits<u8> { using Wrapping = u8; static u8 Least() { return 0; } static u8 Most() { return 255; } };
template <> struct Limits<int> { using Wrapping = u32; static int Least() { return -Most() - 1; } static int Most() { return 0x7fffffff; } };
template <> struct Limits<i64> { using Wrapping = u64; static i64 Least() { return -Most() - 1; } static i64 Most() { return 0x7fffffffffffffff; } };
template <> struct Limits<float> { using Wrapping = float; static float Least() { return -Most(); } static float Most() { return __int_as_float(0x7f800000); } };
template <> struct Limits<double> { using Wrapping = double; static double Least() { return -Most(); } static double Most() { return __longlong_as_double(0x7ff0000000000000); } };
// clang-format on

template <class T>
constexpr bool kIsFloat = static_cast<T>(0.5) != 0 && sizeof(T) > 1;

template <class T>
T Load(const T* place) {
  return *place;
}
// A fed bool may be any byte.
inline bool Load(const bool* place) { return *reinterpret_cast<const u8*>(place) != 0; }

// Returns the offset of the element with this row-major index. `axes` holds a size and a stride for
// each axis from the last to the second, and then the stride of the first.
template <int kRank, class Index>
Index Locate(Index index, const i64* axes) {
  using Unsigned = typename Limits<Index>::Wrapping;  // Unsigned division is faster.
  auto rest = static_cast<Unsigned>(index);
  Index place = 0;
#pragma unroll
  for (int axis = 1; axis < kRank; ++axis, axes += 2) {
    const auto size = static_cast<Unsigned>(axes[0]);
    place += static_cast<Index>(rest % size) * static_cast<Index>(axes[1]);
    rest /= size;
  }
  return place + static_cast<Index>(rest) * static_cast<Index>(axes[0]);
}

// Reduces the values of `lanes` threads that lie `spacing` apart, in a fixed order. Lane 0 gets the
// result. All threads of the block must call it, and `lanes` is a power of two.
template <class Reduction, class T>
T ReduceLanes(T value, int lane, int lanes, int spacing) {
  __shared__ T cells[kThreads];
  T* const own = cells + threadIdx.x;
  *own = value;
  __syncthreads();
  for (int half = lanes / 2; half > 0; half /= 2) {
    if (lane < half) *own = Reduction::Combine(*own, own[half * spacing]);
    __syncthreads();
  }
  return *own;
}
