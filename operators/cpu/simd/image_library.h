// The precompiled vector code of convolution and pooling. As in vector_library.h, no function's
// order of operations depends on the width of a vector. Offsets count elements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "framework/platform/prefetcher.h"
#include "operators/image/window.h"

namespace oarlock::cpu {

// c[c_rows[i] + j] = sum over k of a[a_rows[i] + a_depths[k]] * b[k][j], or += with `accumulate`.
// When the offsets point into an image, `a` acts as its im2col matrix, or the transpose of that,
// without being materialised. Each sum is one chain of fused multiply-adds that starts from zero.
struct IndexedProduct {
  const std::byte* a;
  const int64_t* a_rows;
  const int64_t* a_depths;
  const std::byte* b;  // A panel: [depth, width].
  std::byte* c;
  const int64_t* c_rows;
  int64_t rows;
  int64_t columns;  // At most the panel width.
  int64_t depth;
  bool accumulate;
  Prefetcher* upcoming = nullptr;
};

// panel[k][j] = from[depths[k] + j * column_stride], padded with zeros to the panel width.
struct IndexedPack {
  const std::byte* from;
  const int64_t* depths;
  int64_t column_stride;
  int64_t depth;
  int64_t columns;
  std::byte* panel;
};

// The depthwise form of IndexedProduct, in which each column j reads its own elements of `a`:
//   sum over k of a[a_rows[i] + a_depths[k] + j] * b[b_depths[k] + j]
// It takes any number of columns.
struct ChannelwiseProduct : IndexedProduct {
  const int64_t* b_depths;
};

// to[j * to_stride + i] = from[i * from_stride + j], for i below `rows` and j below `columns`.
struct TransposedCopy {
  const std::byte* from;
  int64_t from_stride;
  std::byte* to;
  int64_t to_stride;
  int64_t rows;
  int64_t columns;
};

// For planar_kernel.h. With a, b and c for the planes of x and y and for the weights:
//
//   multiply_planes   b[i][p] (+)= sum over k of c[i * c_stride + in_c[k]] * a[in_a[k] + p]
//   correlate_planes  c[i][k][p % lanes] += sum over p of b[i][p] * (a[in_a[k] + p] & mask[p])
//
// where `lanes` is the number of elements in kPlaneLaneBytes. Each sum is one chain of fused
// multiply-adds from zero. The first function may overrun `length` by kPlaneSlackBytes, and the
// second rounds it up to whole lanes.
struct PlaneProduct {
  const std::byte* a;
  const int64_t* in_a;
  std::byte* b;
  int64_t b_stride;
  std::byte* c;
  int64_t rows;
  int64_t depth;
  int64_t length;
  const int64_t* in_c = nullptr;
  int64_t c_stride = 0;
  bool accumulate = false;
  const std::byte* mask = nullptr;
};

inline constexpr int64_t kPlaneLaneBytes = 64;
inline constexpr int64_t kPlaneSlackBytes = 512;

// Adjacent columns of a patch that are adjacent in the image too; see fold_kernel.h.
struct FoldRun {
  int64_t column;
  int64_t length;
  int64_t line;    // Counted from the window's first line.
  int64_t offset;  // Within the line, counted from the window's first pixel.
};

// Adds the patches of successive windows to the lines [first_line, end_line) of their images.
struct FoldedPatches {
  const Window* window;
  std::span<const FoldRun> runs;
  bool runs_span_lines;  // If so, no window covers padding at the sides.
  const std::byte* patches;
  int64_t patch_stride;
  int64_t first_patch;
  int64_t count;
  std::byte* image;  // At `first_line` of the image that has patch 0.
  int64_t channels;
  int64_t first_channel;
  int64_t first_line;
  int64_t end_line;
};

// A block of work for an op of operators/image/taps.h. x has `size` rows, and y has one for each
// window. The functions that spread write all rows of x, and so take all windows.
struct TappedRows {
  const std::byte* from;
  std::byte* to;
  const int64_t* indices;
  const std::byte* weights;  // For blending.
  const std::byte* x;        // Whose maxima are picked.
  int64_t first_window;
  int64_t end_window;
  int64_t taps;
  int64_t size;
  int64_t columns;
  int64_t row_stride;
};

// One row of pooling windows in one image, for pick_maxima or spread_maxima.
struct MaximaRow {
  const Window* window;
  int64_t row;
  int64_t channels;
  const std::byte* image;
  std::byte* pooled = nullptr;  // The pooled row: written by pick_maxima, read by spread_maxima.
  // The image that spread_maxima adds to, from this line on. Null for pick_maxima.
  std::byte* spread = nullptr;
  int64_t first_line = 0;
  // The image that pick_maxima picks from, unless that is `image`, and the size of its elements.
  const std::byte* values = nullptr;
  int64_t value_size = 0;
};

// A part of one line of a depthwise convolution's output. Each sum is one chain of fused
// multiply-adds from zero, over the taps that lie in the image.
struct DepthwiseLine {
  const std::byte* image;    // The first image line that the windows cover.
  const std::byte* weights;  // [taps, channels], starting at the taps of that line.
  std::byte* out;
  int64_t rows;  // The number of image lines that the windows cover.
  int64_t width;
  int64_t channels;
  int64_t left;  // Where the first window starts, perhaps in the padding.
  int64_t pixels;
};

// The number of output pixels computed at a time. Their accumulators and five weights fit in 16
// registers.
inline constexpr int64_t kDepthwiseRun = 7;
using DepthwiseFunction = void (*)(const DepthwiseLine&);

// The operands of one Winograd transform: a square of 2 x 2, 3 x 3 or 4 x 4 cells, and its 16
// planes. Each cell and each plane holds `count` channels.
struct WinogradSquare {
  std::byte* const* cells;
  std::byte* planes;
  int64_t plane_stride;
  int64_t count;
};

using WinogradTransform = void (*)(const WinogradSquare&);

// The from_* functions transform cells into planes, and the to_* functions planes into cells.
struct WinogradFunctions {
  WinogradTransform from_patch;
  WinogradTransform from_weights;
  WinogradTransform from_tile;
  WinogradTransform to_tile;
  WinogradTransform to_weights;
};

struct ImageFunctions {
  int64_t width;  // The number of columns in a panel.
  void (*multiply)(const IndexedProduct&);
  void (*pack)(const IndexedPack&);
  void (*multiply_channelwise)(const ChannelwiseProduct&);
  void (*transpose)(const TransposedCopy&);
  void (*multiply_planes)(const PlaneProduct&);
  void (*correlate_planes)(const PlaneProduct&);
  void (*fold)(const FoldedPatches&);
  void (*blend)(const TappedRows&);
  void (*spread_blend)(const TappedRows&);
  void (*pick_along)(const TappedRows&);
  void (*spread_along)(const TappedRows&);
  void (*maxima)(const MaximaRow&);
  WinogradFunctions winograd;
  // Returns the function for windows of this width and stride, or null if there is none.
  DepthwiseFunction (*find_depthwise)(int64_t taps, int64_t stride);
};

// For the instruction set that LibraryFor chooses.
ImageFunctions ImageFunctionsFor(Isa wanted, DType dtype);

}  // namespace oarlock::cpu
