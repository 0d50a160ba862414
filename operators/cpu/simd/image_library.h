// The precompiled vector code of convolution and pooling. As in vector_library.h, no function's
// order of operations depends on the width of a vector. Offsets count elements.
#pragma once

#include <cstddef>
#include <cstdint>

#include "framework/prefetcher.h"
#include "operators/image/window.h"

namespace oarlock::cpu {

// c[c_rows[i] + j] = sum over k of a[a_rows[i] + a_depths[k]] * b[k][j], or += with `accumulate`.
// With offsets into an image, `a` is the matrix of its patches, or the transpose of that, without
// ever being written out. Each sum is one chain of fused multiply-adds from zero.
struct IndexedProduct {
  const std::byte* a;
  const int64_t* a_rows;
  const int64_t* a_depths;
  const std::byte* b;  // A panel: [depth, width].
  std::byte* c;
  const int64_t* c_rows;
  int64_t rows;
  int64_t columns;  // At most the width.
  int64_t depth;
  bool accumulate;
  Prefetcher* upcoming = nullptr;
};

// panel[k][j] = from[depths[k] + j * column_stride], filled up with zeros to the width.
struct IndexedPack {
  const std::byte* from;
  const int64_t* depths;
  int64_t column_stride;
  int64_t depth;
  int64_t columns;
  std::byte* panel;
};

// The same sum, where each column has its own `a`: a[a_rows[i] + a_depths[k] + j] * b[b_depths[k] +
// j]. It takes any number of columns.
struct ChannelwiseProduct : IndexedProduct {
  const int64_t* b_depths;
};

// One row of windows of one image, for pick_maxima of x itself, or for spread_maxima.
struct MaximaRow {
  const Window* window;
  int64_t row;
  int64_t channels;
  const std::byte* image;
  std::byte* pooled;  // The row.
  std::byte* spread;  // Null, or the image to which the pooled row is added.
};

// A stretch of one line of a depthwise convolution's output. Each sum is one chain of fused
// multiply-adds from zero, over the taps that lie in the image.
struct DepthwiseLine {
  const std::byte* image;    // The first line that the windows hold.
  const std::byte* weights;  // [taps, channels], from that line's taps on.
  std::byte* out;
  int64_t rows;  // The lines of the image that the windows hold.
  int64_t width;
  int64_t channels;
  int64_t left;  // Where the first window starts, perhaps in the padding.
  int64_t pixels;
};

// The pixels that are taken at a time. Their sums and five weights fit 16 registers.
inline constexpr int64_t kDepthwiseRun = 7;
using DepthwiseFunction = void (*)(const DepthwiseLine&);

// A square of 2, 3 or 4 cells a side, and its 16 planes. Each of those holds `count` channels.
struct WinogradSquare {
  std::byte* const* cells;
  std::byte* planes;
  int64_t plane_stride;
  int64_t count;
};

using WinogradTransform = void (*)(const WinogradSquare&);

// From the cells to the planes, or back.
struct WinogradFunctions {
  WinogradTransform from_patch;
  WinogradTransform from_weights;
  WinogradTransform from_tile;
  WinogradTransform to_tile;
  WinogradTransform to_weights;
};

struct ImageFunctions {
  int64_t width;  // Of a panel.
  void (*multiply)(const IndexedProduct&);
  void (*pack)(const IndexedPack&);
  void (*multiply_channelwise)(const ChannelwiseProduct&);
  void (*maxima)(const MaximaRow&);
  WinogradFunctions winograd;
  // For windows of this width and stride. Null if there is none.
  DepthwiseFunction (*find_depthwise)(int64_t taps, int64_t stride);
};

// For the instruction set of ActiveLibrary().
ImageFunctions ActiveImageFunctions(DType dtype);

}  // namespace oarlock::cpu
