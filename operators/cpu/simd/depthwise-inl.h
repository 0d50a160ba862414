// The depthwise convolution that reads its image in place; see depthwise_kernel.h.
#if defined(OARLOCK_CPU_DEPTHWISE_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_DEPTHWISE_INL_H_
#undef OARLOCK_CPU_DEPTHWISE_INL_H_
#else
#define OARLOCK_CPU_DEPTHWISE_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>

#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// Computes one vector of channels for up to kDepthwiseRun output pixels. Each input is loaded once
// for all the windows that contain it. Bit i of `inside` is set if the i-th column that the windows
// span is inside the image.
template <int kTaps, int kStride, bool kWhole, class D, class T>
HWY_INLINE void SlideChannels(D d, const DepthwiseLine& line, const T* image, int64_t first,
                              unsigned inside, const T* weights, T* out, int64_t pixels) {
  const int64_t channels = line.channels;
  std::array<hn::Vec<D>, kDepthwiseRun> sums;
#pragma GCC unroll 8
  for (int i = 0; i < kDepthwiseRun; ++i) sums[i] = hn::Zero(d);
  for (int64_t row = 0; row < line.rows; ++row, first += line.width * channels) {
    std::array<hn::Vec<D>, kTaps> factors;
#pragma GCC unroll 8
    for (int k = 0; k < kTaps; ++k, weights += channels) factors[k] = hn::LoadU(d, weights);
    int64_t at = first;
#pragma GCC unroll 32
    for (int x = 0; x < (kDepthwiseRun - 1) * kStride + kTaps; ++x, at += channels) {
      if (!kWhole && (inside >> x & 1) == 0) continue;
      const auto value = hn::LoadU(d, image + at);
#pragma GCC unroll 8
      for (int k = 0; k < kTaps; ++k) {
        const int i = (x - k) / kStride;
        if (x >= k && (x - k) % kStride == 0 && i < kDepthwiseRun)
          sums[i] = hn::MulAdd(value, factors[k], sums[i]);
      }
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kDepthwiseRun; ++i) {
    if (kWhole || i < pixels) hn::StoreU(sums[i], d, out + i * channels);
  }
}

template <class T, int kTaps, int kStride>
void SlideWindows(const DepthwiseLine& given) {
  constexpr int64_t kSpan = (kDepthwiseRun - 1) * kStride + kTaps;
  const DepthwiseLine line = given;
  const T* const image = reinterpret_cast<const T*>(line.image);
  const T* const weights = reinterpret_cast<const T*>(line.weights);
  for (int64_t pixel = 0; pixel < line.pixels; pixel += kDepthwiseRun) {
    const int64_t left = line.left + pixel * kStride;
    const int64_t begin = std::clamp<int64_t>(-left, 0, kSpan);
    const int64_t end = std::clamp(line.width - left, begin, kSpan);
    const unsigned inside = (1U << end) - (1U << begin);
    const int64_t first = left * line.channels;
    const int64_t pixels = line.pixels - pixel;
    T* const out = reinterpret_cast<T*>(line.out) + pixel * line.channels;
    const bool whole = end - begin == kSpan && pixels >= kDepthwiseRun;
    int64_t j = 0;
    for (; whole && j + kLanes<T> <= line.channels; j += kLanes<T>) {
      SlideChannels<kTaps, kStride, true>(Tag<T>(), line, image, first + j, inside, weights + j,
                                          out + j, pixels);
    }
    for (; j + kLanes<T> <= line.channels; j += kLanes<T>) {
      SlideChannels<kTaps, kStride, false>(Tag<T>(), line, image, first + j, inside, weights + j,
                                           out + j, pixels);
    }
    for (; j + kHalfLanes<T> <= line.channels; j += kHalfLanes<T>) {
      SlideChannels<kTaps, kStride, false>(HalfTag<T>(), line, image, first + j, inside,
                                           weights + j, out + j, pixels);
    }
    for (; j < line.channels; ++j) {
      SlideChannels<kTaps, kStride, false>(hn::CappedTag<T, 1>(), line, image, first + j, inside,
                                           weights + j, out + j, pixels);
    }
  }
}

template <class T>
DepthwiseFunction FindDepthwise(int64_t taps, int64_t stride) {
  if constexpr (std::is_same_v<T, float>) {
    if (taps == 3 && stride <= 2)
      return stride == 1 ? SlideWindows<T, 3, 1> : SlideWindows<T, 3, 2>;
    if (taps == 5 && stride <= 2)
      return stride == 1 ? SlideWindows<T, 5, 1> : SlideWindows<T, 5, 2>;
  }
  return nullptr;
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
