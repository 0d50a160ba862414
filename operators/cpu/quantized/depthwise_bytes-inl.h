// Depthwise convolutions of bytes. Common windows slide over the image in place, and any other
// reads patches.
#if defined(OARLOCK_CPU_DEPTHWISE_BYTES_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_DEPTHWISE_BYTES_INL_H_
#undef OARLOCK_CPU_DEPTHWISE_BYTES_INL_H_
#else
#define OARLOCK_CPU_DEPTHWISE_BYTES_INL_H_
#endif

#include <hwy/highway.h>

#include "operators/cpu/quantized/bytes-inl.h"
#include "operators/cpu/simd/depthwise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

// The sums are floats, which hold those of up to 256 taps exactly.
struct BytePixels {
  using T = float;

  template <class D>
  HWY_INLINE hn::Vec<D> Pixel(D d, int64_t at) const {
    // Below the exponent of 2^23, a byte is the float 2^23 + byte.
    constexpr int32_t kExponent = 0x4B000000;
    const hn::Rebind<int32_t, D> words;
    const auto byte = hn::PromoteTo(words, hn::LoadU(hn::Rebind<uint8_t, D>(), image + at));
    return hn::BitCast(d, hn::Xor(byte, hn::Set(words, kExponent | flip))) -
           hn::Set(d, 0x1p23F + zero);
  }
  template <class D>
  HWY_INLINE hn::Vec<D> Weight(D d, int64_t tap, int64_t channel) const {
    constexpr uint64_t kColumns = BytePanel::kColumns;
    const int32_t* const column = weights + channel / kColumns * panel_words + channel % kColumns;
    return hn::ConvertTo(d, hn::LoadU(hn::Rebind<int32_t, D>(), column + tap * kColumns));
  }
  template <class D>
  HWY_INLINE void Store(D, hn::Vec<D> sum, int64_t pixel, int64_t channel) const {
    const hn::Rebind<int32_t, D> words;
    hn::StoreU(hn::ConvertTo(words, sum), words, out + pixel * out_pitch + channel);
  }

  const uint8_t* image;
  const int32_t* weights;
  int32_t* out;
  int64_t pitch;
  int64_t out_pitch;
  int64_t panel_words;
  int32_t flip;
  float zero;
};

template <int kTaps, int kStride>
void SlideBytes(const ByteLine& line) {
  SlideLine<kTaps, kStride>(
      static_cast<const DepthwiseLine&>(line),
      BytePixels{reinterpret_cast<const uint8_t*>(line.image),
                 reinterpret_cast<const int32_t*>(line.weights),
                 reinterpret_cast<int32_t*>(line.out), line.pitch, line.out_pitch, line.panel_words,
                 line.flip, static_cast<float>(line.zero)});
}

inline ByteLineFunction FindByteLine(const Window& window) {
  const auto& [down, across] = window;
  if (down.dilation != 1 || across.dilation != 1 || across.stride > 2 || down.kernel > 256 / 5)
    return nullptr;
  if (across.kernel == 3) return across.stride == 1 ? SlideBytes<3, 1> : SlideBytes<3, 2>;
  if (across.kernel == 5) return across.stride == 1 ? SlideBytes<5, 1> : SlideBytes<5, 2>;
  return nullptr;
}

template <bool kVnni, int kRows>
HWY_INLINE void MultiplyDepthwiseRows(const ByteBlock& block, int64_t row) {
  const Tag<int32_t> d;
  const hn::Rebind<uint8_t, Tag<int32_t>> bytes;
  for (int64_t column = 0; column < block.columns; column += kWordLanes) {
    const int32_t* const panel = PanelColumn(block, column);
    Words sums[kRows];
    const Words start = PanelRow(panel, BytePanel::kSums) * hn::Set(d, -block.zero);
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i) sums[i] = start;
    const uint8_t* a = block.patches + row * block.patch_stride + column;
    for (int64_t tap = 0; tap < block.words; ++tap, a += block.channels) {
      const Words weights = PanelRow(panel, BytePanel::kWeights + tap);
#pragma GCC unroll 6
      for (int i = 0; i < kRows; ++i) {
        const Words pixels = hn::PromoteTo(d, hn::LoadU(bytes, a + i * block.patch_stride));
        sums[i] = AddPairProducts<kVnni>(pixels, weights, sums[i]);
      }
    }
#pragma GCC unroll 6
    for (int i = 0; i < kRows; ++i)
      hn::StoreU(sums[i], d, block.c + (row + i) * block.c_stride + column);
  }
}

template <bool kVnni>
void MultiplyDepthwise(const ByteBlock& given) {
  constexpr int kRows = 6;
  const ByteBlock block = given;
  int64_t row = 0;
  for (; row + kRows <= block.rows; row += kRows) MultiplyDepthwiseRows<kVnni, kRows>(block, row);
  for (; row < block.rows; ++row) MultiplyDepthwiseRows<kVnni, 1>(block, row);
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
