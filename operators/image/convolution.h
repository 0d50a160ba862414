// A convolution ties three tensors together:
//
//   x [batch, height, width, channels]      w [filters, channels / groups, rows, columns]
//   y [batch, height', width', filters]
//
// There are three primitives, each of which computes one of the tensors from the other two. So the
// gradients of each primitive are the other two primitives.
#pragma once

#include <optional>

#include "operators/image/window.h"

namespace oarlock {

struct Convolution {
  enum Unknown : uint8_t { kOutput, kInput, kWeights };

  // From the shapes of a primitive's two inputs and of its output, all known.
  Convolution(Unknown unknown, const Shape& first, const Shape& second, const Shape& output,
              const Attrs& attrs);

  int64_t taps() const { return window[0].kernel * window[1].kernel; }
  double Flops() const {
    return 2.0 * static_cast<double>(images * window[0].output * window[1].output) *
           static_cast<double>(groups * filters * channels * taps());
  }

  Unknown unknown;
  Window window;
  int64_t images;
  int64_t groups;
  int64_t channels;  // This and `filters` are counts per group.
  int64_t filters;
};

// Returns nothing unless the call is one of the three convolution primitives.
std::optional<Convolution> ConvolutionOf(const PrimitiveCall& call);

}  // namespace oarlock
