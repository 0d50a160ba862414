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

#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// How a line's elements are read and written. The quantised kernels have another such class.
template <class Element>
struct FloatPixels {
  using T = Element;

  template <class D>
  HWY_INLINE hn::Vec<D> Pixel(D d, int64_t at) const {
    return hn::LoadU(d, image + at);
  }
  template <class D>
  HWY_INLINE hn::Vec<D> Weight(D d, int64_t tap, int64_t channel) const {
    return hn::LoadU(d, weights + tap * pitch + channel);
  }
  template <class D>
  HWY_INLINE void Store(D d, hn::Vec<D> sum, int64_t pixel, int64_t channel) const {
    hn::StoreU(sum, d, out + pixel * pitch + channel);
  }

  const T* image;
  const T* weights;
  T* out;
  int64_t pitch;  // The distance between the image's pixels.
};

// Computes one vector of channels for up to kDepthwiseRun output pixels. Each input is loaded once
// for all the windows that contain it. Bit i of `inside` is set if the i-th column that the windows
// span is inside the image.
template <int kTaps, int kStride, bool kWhole, class D, class Pixels>
HWY_INLINE void SlideChannels(D d, const DepthwiseLine& line, const Pixels& pixels, int64_t pixel,
                              int64_t channel, unsigned inside) {
  hn::Vec<D> sums[kDepthwiseRun];
#pragma GCC unroll 8
  for (int i = 0; i < kDepthwiseRun; ++i) sums[i] = hn::Zero(d);
  int64_t first = (line.left + pixel * kStride) * pixels.pitch + channel;
  for (int64_t row = 0; row < line.rows; ++row, first += line.width * pixels.pitch) {
    hn::Vec<D> factors[kTaps];
#pragma GCC unroll 8
    for (int k = 0; k < kTaps; ++k) factors[k] = pixels.Weight(d, row * kTaps + k, channel);
    int64_t at = first;
#pragma GCC unroll 32
    for (int x = 0; x < (kDepthwiseRun - 1) * kStride + kTaps; ++x, at += pixels.pitch) {
      if (!kWhole && (inside >> x & 1) == 0) continue;
      const auto value = pixels.Pixel(d, at);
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
    if (kWhole || pixel + i < line.pixels) pixels.Store(d, sums[i], pixel + i, channel);
  }
}

// Both are copies, which no store can change.
template <int kTaps, int kStride, class Pixels>
HWY_INLINE void SlideLine(const DepthwiseLine line, const Pixels pixels) {
  using T = typename Pixels::T;
  constexpr int64_t kSpan = (kDepthwiseRun - 1) * kStride + kTaps;
  for (int64_t pixel = 0; pixel < line.pixels; pixel += kDepthwiseRun) {
    const int64_t left = line.left + pixel * kStride;
    const int64_t begin = std::clamp<int64_t>(-left, 0, kSpan);
    const int64_t end = std::clamp(line.width - left, begin, kSpan);
    const unsigned inside = (1U << end) - (1U << begin);
    const bool whole = end - begin == kSpan && line.pixels - pixel >= kDepthwiseRun;
    int64_t j = 0;
    for (; whole && j + kLanes<T> <= line.channels; j += kLanes<T>)
      SlideChannels<kTaps, kStride, true>(Tag<T>(), line, pixels, pixel, j, inside);
    for (; j + kLanes<T> <= line.channels; j += kLanes<T>)
      SlideChannels<kTaps, kStride, false>(Tag<T>(), line, pixels, pixel, j, inside);
    for (; j + kHalfLanes<T> <= line.channels; j += kHalfLanes<T>)
      SlideChannels<kTaps, kStride, false>(HalfTag<T>(), line, pixels, pixel, j, inside);
    for (; j < line.channels; ++j)
      SlideChannels<kTaps, kStride, false>(hn::CappedTag<T, 1>(), line, pixels, pixel, j, inside);
  }
}

template <class T, int kTaps, int kStride>
void SlideWindows(const DepthwiseLine& line) {
  SlideLine<kTaps, kStride>(line, FloatPixels<T>{reinterpret_cast<const T*>(line.image),
                                                 reinterpret_cast<const T*>(line.weights),
                                                 reinterpret_cast<T*>(line.out), line.channels});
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
