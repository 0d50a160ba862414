// How a convolution kernel walks over images.
//
// A sweep visits a grid of positions in each image. At each it reads some taps of a source image
// and has one pixel of a target image. It goes a band at a time: the source pixels of a few rows,
// or of a few small images, are first staged in scratch with their padding. There, every tap of
// every position is the sum of two offsets, which are the same for all bands.
#pragma once

#include <cstddef>
#include <vector>

#include "operators/image/window.h"

namespace oarlock::cpu {

// Position i reads the source at i * step + each of `taps`, and has the target's pixel
// target_first + i * target_step.
struct SweepAxis {
  int64_t positions;
  int64_t source_size;
  int64_t step;
  int64_t target_size;
  int64_t target_first = 0;
  int64_t target_step = 1;
  Ints taps = {};
  Ints kernel_places = {};  // Of each tap, in the weights.
};

// From the input of a window to its output.
SweepAxis ForwardAxis(const WindowAxis& axis);
// From its output to its input. Inputs that are a stride apart meet the same taps, so there is one
// axis for each remainder, and no work is spent on the gaps.
std::vector<SweepAxis> BackwardAxes(const WindowAxis& axis);

// Whether the offsets of all of a window's sweeps make tables of a modest size. They grow with the
// strides, the width and the weights, which a small file can make as large as it likes.
bool CanSweep(const Window& window, bool backward, int64_t channels);

struct SweepChannels {
  int64_t source;  // Of a pixel.
  int64_t staged;  // How many of those a band holds.
  int64_t target;
};

// The cut into bands depends on the sizes alone, so it may decide the order of a sum.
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

  Sweep(SweepAxis down, SweepAxis across, int64_t images, SweepChannels channels, int64_t item);

  int64_t bands() const { return CeilDiv(images_, band_images_) * bands_per_image_; }
  int64_t staged_bytes() const { return band_images_ * height_ * width_ * pitch_ * item_; }
  Band BandAt(int64_t index) const;
  // `source` points to the first channel to stage, in the first image.
  void Stage(const Band& band, const std::byte* source, std::byte* staged) const;

  // Offsets in elements: of each position of a band, in what is staged and from its target; and of
  // each tap, from its position and in the weights of one channel.
  const Ints& positions() const { return positions_; }
  const Ints& targets() const { return targets_; }
  const Ints& taps() const { return taps_; }
  Ints KernelPlaces(int64_t kernel_columns) const;

 private:
  void StageLine(const std::byte* source, std::byte* staged) const;

  SweepAxis down_;
  SweepAxis across_;
  int64_t images_;
  SweepChannels channels_;
  int64_t item_;
  int64_t band_images_;
  int64_t band_rows_;
  int64_t bands_per_image_;
  // The staged image: where it starts in the source, its size, and the elements of a pixel.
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
