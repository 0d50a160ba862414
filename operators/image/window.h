// The geometry that convolution and pooling share: a window that slides over a padded image.
#pragma once

#include <algorithm>
#include <array>

#include "framework/registry.h"

namespace oarlock {

// Along one axis, tap k of the window at position i lies at i * stride + k * dilation - before.
struct WindowAxis {
  int64_t input;
  int64_t output;  // kUnknownSize if the input or the kernel is.
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;

  int64_t Source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - before;
  }
  bool Holds(int64_t source) const { return source >= 0 && source < input; }
  // Whether the axis has one pixel, which the window passes through.
  bool IsTrivial() const { return input == 1 && output == 1 && kernel == 1 && before == 0; }
};

// The vertical axis, then the horizontal one.
using Window = std::array<WindowAxis, 2>;

// A 1-D image has the same layout as a column and as a row, so a kernel may choose. These leave
// the window of a 2-D image as it is.
inline Window AsColumn(const Window& w) { return w[0].IsTrivial() ? Window{w[1], w[0]} : w; }
inline Window AsRow(const Window& w) { return w[1].IsTrivial() ? Window{w[1], w[0]} : w; }

// Declares the attributes that place a window:
//   strides, dilations  vertical, horizontal
//   padding             top, bottom, left, right
//   same                pads so that the output size is ceil(input / stride); if the total padding
//                       is odd, the extra cell goes at the end
//   odd_first           with `same`, the extra cell goes at the start
//   ceil                keeps a last window that extends past the padding
//   overhang            as in Paddle's pooling: the number of strides is rounded toward zero, so
//                       the first window may extend past the padding, or there may be no window;
//                       and a mean counts as much padding after the image as there is before it
//   trim                as in ONNX's pooling: the same rounding, and `ceil` drops a last window
//                       that starts past the image
Define WithWindow(Define define);
// Extracts the window attributes from an op's attributes.
Attrs WindowAttrs(const Attrs& attrs);
// An op on volumes has three axes in each attribute, the depth first. These return its attributes
// for a slice of the volume, and for an image whose height is the depth.
Attrs SliceAttrs(const Attrs& attrs);
Attrs DepthAttrs(const Attrs& attrs);
// The attributes of a 2-D op, changed to do nothing along the other axis.
Attrs OneAxisAttrs(const Attrs& attrs, int axis);

// `image` is [batch, height, width, channels]. Checks the attributes, and that the window fits.
Window PlaceWindow(const Shape& image, const Ints& kernel, const Attrs& attrs);

// Calls `visit(input pixel, output pixel, tap)` for each tap that lies inside an image. Pixel
// numbers count over all images of the batch.
template <class Visit>
void ForEachTap(const Window& window, int64_t images, const Visit& visit) {
  const auto& [down, across] = window;
  for (int64_t pixel = 0; pixel < images * down.output * across.output; ++pixel) {
    const int64_t row = pixel / across.output;
    for (int64_t tap = 0; tap < down.kernel * across.kernel; ++tap) {
      const int64_t y = down.Source(row % down.output, tap / across.kernel);
      const int64_t x = across.Source(pixel % across.output, tap % across.kernel);
      if (down.Holds(y) && across.Holds(x))
        visit((row / down.output * down.input + y) * across.input + x, pixel, tap);
    }
  }
}

// PlaceWindow for a pooling, whose attribute "kernel" is the window's size.
Window PoolWindow(const Shape& image, const Attrs& attrs);
// Returns the range [first, end) of the taps of the window at `position` that fall in [low, high).
std::pair<int64_t, int64_t> TapsWithin(const WindowAxis& axis, int64_t position, int64_t low,
                                       int64_t high);
// Whether a pooling's window can hold nothing but padding. The image's sizes may be unknown.
bool CanMissImage(const Shape& image, const Attrs& attrs);

}  // namespace oarlock
