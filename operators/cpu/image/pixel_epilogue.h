// Elementwise calls fused onto the image that a convolution or a pooling computes. That output is
// then never stored whole: it exists only in scratch, one block of pixels at a time.
#pragma once

#include <span>
#include <vector>

#include "framework/program/kernel.h"
#include "operators/cpu/fused/tile_program.h"

namespace oarlock::cpu {

class PixelEpilogue {
 public:
  PixelEpilogue() = default;
  // A block has at most `channels` channels, and its pixels are `stride` elements apart. Adds the
  // epilogue's scratch and time to `needs`.
  PixelEpilogue(const PrimitiveCall& producer, std::span<const PrimitiveCall> calls,
                int64_t channels, int64_t stride, Kernel::Needs& needs);

  explicit operator bool() const { return !calls_.empty(); }
  bool CanOverwrite(int read, int written) const;

  // `first_pixel` counts over all images of the batch. `scratch` is the start of the kernel's
  // scratch.
  void Run(const Buffers& buffers, std::byte* scratch, std::byte* block, int64_t first_pixel,
           int64_t pixels, int64_t first_channel, int64_t channels) const {
    program_.RunBlock(buffers, scratch + scratch_offset_, source_, block, first_pixel, pixels,
                      first_channel, channels);
  }

 private:
  std::vector<PrimitiveCall> calls_;
  SmallVector<int, 2> producer_inputs_;
  TileProgram program_;
  int source_ = 0;
  int64_t scratch_offset_ = 0;
};

}  // namespace oarlock::cpu
