// Exact products of 8-bit integers, less their zero points, summed in int32:
//
//   integer_matmul(a, b, a_zero, b_zero)    broadcasts as matmul does
//   integer_conv(x, w, x_zero, w_zero)      has the layouts of operators/image/convolution.h
//
// Both lower to two primitives. `pack_bytes` rearranges the weights into panels, and
// `convolve_bytes` reads those. A product is a convolution of one pixel, so one kernel serves both.
#pragma once

#include <array>
#include <iterator>

#include "operators/image/window.h"

namespace oarlock {

// The weights of kColumns filters. The layout is the same on every CPU. It is a list of rows, each
// with one 32-bit word for each filter:
//
//   row 0    the sum of the filter's weights, each less the zero point
//   row 1    the zero point
//   then     four weights as int8, in the order [kernel row, kernel column, channel]
//   last     the schedule
//
// A depthwise convolution has all its groups side by side, and only one weight in a word, less the
// zero point. The CPUs multiply unsigned by signed bytes, so signed pixels are read plus 128, and
// a filter's weights and its zero point are shifted alike, to bring that as near to 0 as int8
// allows.
//
// Without VNNI, x86 multiplies bytes quickly only into 16 bits. The schedule cuts the rows of
// weights into runs whose sums fit there, whatever the pixels are. It has the number of runs of
// each of kRunLengths, and then their first rows, in that order. The length 0 is for single rows
// that may not fit.
struct BytePanel {
  static constexpr int64_t kColumns = 16;
  static constexpr int64_t kSums = 0;
  static constexpr int64_t kZeros = 1;
  static constexpr int64_t kWeights = 2;
  static constexpr std::array<int, 4> kRunLengths = {8, 2, 1, 0};

  // For this many rows of weights.
  static constexpr int64_t Rows(int64_t words) {
    return kWeights + words + (std::ssize(kRunLengths) + words + kColumns - 1) / kColumns;
  }
  // Writes the schedule of a panel that has its weights.
  static void Schedule(int32_t* panel, int64_t words);
};

// The sizes of a call of convolve_bytes, whose inputs are (x, panels, x_zero).
struct ByteConvolution {
  ByteConvolution(const Shape& x, const Shape& panels, const Attrs& attrs);

  int64_t taps() const { return window[0].kernel * window[1].kernel; }
  int64_t pixels() const { return images * window[0].output * window[1].output; }

  Window window;
  int64_t images;
  bool depthwise;
  int64_t groups;    // 1 if it is depthwise.
  int64_t channels;  // This, `filters` and `panels` are counts per group.
  int64_t filters;
  int64_t panels;
  int64_t words;  // The rows of weights in a panel.
  bool centered;  // Whether the panels' zero points are known to be 0.
};

bool IsByteConvolution(const OpDef* def);
bool IsIntegerProduct(const OpDef* def);

}  // namespace oarlock
