// How a convolution kernel walks over images.
//
// A sweep visits a grid of positions in each image. Each position reads some taps of a source image
// and corresponds to one pixel of a target image. The sweep proceeds one band at a time: the source
// pixels of a few rows, or of a few small images, are first copied with their padding to a staging
// buffer in scratch. There, the address of any tap is a position's offset plus a tap's offset. Both
// tables of offsets are the same for all bands, so no im2col matrix is needed.
#pragma once

#include <cstddef>
#include <vector>

#include "operators/image/window.h"

namespace oarlock::cpu {

// Returns i * stride + inner[j] for each i below `count` and each j, with j varying fastest.
Ints Grid(int64_t count, int64_t stride, const Ints& inner = {0});

// One axis of a sweep. Position i reads the source at i * step + t for each t in `taps`, and
// corresponds to the target pixel target_first + i * target_step.
struct SweepAxis {
  int64_t positions;
  int64_t source_size;
  int64_t step;
  int64_t target_size;
  int64_t target_first = 0;
  int64_t target_step = 1;
  Ints taps = {};
  Ints kernel_indices = {};  // The index of each tap along this axis of the weights.
};

// How many source pixels this many positions span.
int64_t Extent(const SweepAxis& axis, int64_t positions);

// The sweep whose source is the window's input and whose target is its output.
SweepAxis ForwardAxis(const WindowAxis& axis);
// That sweep, or if `backward` those whose source is the window's output and whose target is its
// input. Input pixels that are a stride apart use the same taps, so there is one sweep for each
// remainder modulo the stride, and no work is spent on taps that do not apply.
std::vector<SweepAxis> SweepAxes(const WindowAxis& axis, bool backward);
// The offset of each tap in the weights of one channel.
Ints KernelPlaces(const SweepAxis& down, const SweepAxis& across, int64_t kernel_columns);

// Tables of offsets grow with the strides, the image width and the weights' shape, all of which a
// small model file can make huge.
inline constexpr int64_t kMostOffsets = 1 << 23;
// Whether the tables of all the window's sweeps are within that limit.
bool CanSweep(const Window& window, bool backward, int64_t channels);

struct SweepChannels {
  int64_t source;  // The number of channels in a source pixel.
  int64_t staged;  // How many of those are copied to the staging buffer.
  int64_t target;
};

// The split into bands depends only on the sizes, so a sum whose order follows the bands is still
// deterministic.
class Sweep {
 public:
  struct Band {
    int64_t image;
    int64_t images;
    int64_t row;
    int64_t rows;
    int64_t positions;
    int64_t target;  // The offset of its first pixel.
  };

  Sweep(SweepAxis down, SweepAxis across, int64_t images, SweepChannels channels,
        int64_t item_size);

  int64_t bands() const { return CeilDiv(images_, band_images_) * bands_per_image_; }
  int64_t staged_bytes() const { return band_images_ * height_ * width_ * pitch_ * item_size_; }
  Band BandAt(int64_t index) const;
  // Copies a band to the staging buffer. `source` points to the first channel to copy, in the first
  // image.
  void CopyBand(const Band& band, const std::byte* source, std::byte* staged) const;

  // Tables of offsets, in elements:
  //   positions     of each position of a band, in the staging buffer
  //   targets       of each position's target pixel, from Band::target
  //   taps          of each tap in the staging buffer, from its position
  const Ints& positions() const { return positions_; }
  const Ints& targets() const { return targets_; }
  const Ints& taps() const { return taps_; }
  Ints KernelPlaces(int64_t kernel_columns) const {
    return cpu::KernelPlaces(down_, across_, kernel_columns);
  }

 private:
  // Copies `count` pixels from `first` on, out of a line of `size` pixels that has zeros around it.
  void CopyPixels(const std::byte* source, int64_t size, int64_t first, int64_t count,
                  std::byte* staged) const;

  SweepAxis down_;
  SweepAxis across_;
  int64_t images_;
  SweepChannels channels_;
  int64_t item_size_;
  int64_t band_images_;
  int64_t band_rows_;
  int64_t bands_per_image_;
  // The image in the staging buffer: its origin in the source, its size, and its pixel stride in
  // elements.
  int64_t top_;
  int64_t left_;
  int64_t height_;
  int64_t width_;
  int64_t pitch_;
  Ints positions_;
  Ints targets_;
  Ints taps_;
};

}  // namespace oarlock::cpu
