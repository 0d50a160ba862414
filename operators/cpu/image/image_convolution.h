// What the convolution kernels that compute an image have in common.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "framework/kernel.h"
#include "operators/cpu/tile_program.h"

namespace oarlock::cpu {

// Elementwise calls on the output, which then exists only a block of pixels at a time, in scratch.
class PixelEpilogue {
 public:
  PixelEpilogue() = default;
  // A block has at most this many channels, and its pixels are `stride` elements apart.
  PixelEpilogue(std::span<const PrimitiveCall> calls, const Operand& output, int64_t channels,
                int64_t stride, Kernel::Needs& needs);

  explicit operator bool() const { return !calls_.empty(); }
  bool CanOverwrite(int read, int written) const;

  // Pixels are numbered through the batch. `scratch` is the kernel's own.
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

// It packs its weights in each run, unless it is made to read what PackAhead has written. Only then
// can it have an epilogue.
class ImageConvolution : public Kernel {
 public:
  // These are as in Packer.
  virtual std::string format() const = 0;
  virtual int64_t packed_size() const = 0;
  virtual void PackAhead(const std::byte* weights, std::byte* packed) const = 0;
};

}  // namespace oarlock::cpu
