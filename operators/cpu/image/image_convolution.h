// What the convolution kernels that compute an image have in common.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "framework/program/kernel.h"
#include "operators/cpu/fused/tile_program.h"

namespace oarlock::cpu {

// Elementwise calls fused onto a convolution's output. That output is then never stored whole: it
// exists only in scratch, one block of pixels at a time.
class PixelEpilogue {
 public:
  PixelEpilogue() = default;
  // A block has at most `channels` channels, and its pixels are `stride` elements apart. Adds the
  // epilogue's scratch and time to `needs`.
  PixelEpilogue(std::span<const PrimitiveCall> calls, const Operand& output, int64_t channels,
                int64_t stride, Kernel::Needs& needs);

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
  TileProgram program_;
  int source_ = 0;
  int64_t scratch_offset_ = 0;
};

// A convolution kernel that computes an image. It either packs its weights on every run, or is
// built to read weights that PackAhead has already packed. Only the second kind can have an
// epilogue.
class ImageConvolution : public Kernel {
 public:
  // These correspond to the fields of Packer, in packed_weights.h.
  virtual std::string format() const = 0;
  virtual int64_t packed_size() const = 0;
  virtual void PackAhead(const std::byte* weights, std::byte* packed) const = 0;
};

}  // namespace oarlock::cpu
