// What the convolution kernels that compute an image have in common.
#pragma once

#include <string>

#include "framework/program/kernel.h"
#include "operators/cpu/image/pixel_epilogue.h"

namespace oarlock::cpu {

// A convolution kernel that computes an image. It either packs its weights on every run, or is
// built to read weights that PackAhead has already packed.
class ImageConvolution : public Kernel {
 public:
  // These correspond to the fields of Packer, in packed_weights.h.
  virtual std::string format() const = 0;
  virtual int64_t packed_size() const = 0;
  virtual void PackAhead(const std::byte* weights, std::byte* packed) const = 0;
  // If the packed weights are the matrix of [depth, filters] in the panels of panels.h, the shape
  // of those. Otherwise it is 0-d.
  virtual Shape panels() const { return {}; }
};

}  // namespace oarlock::cpu
