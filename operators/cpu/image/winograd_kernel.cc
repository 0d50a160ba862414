#include "operators/cpu/image/winograd_kernel.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/image/run_sums.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/cpu/widest_vectors.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kPlanes = 16;
constexpr int64_t kWinogradTaps = 9;
// The number of channels processed at a time, chosen so that their planes stay in L2.
constexpr int64_t kPlaneColumns = 64;

// A batch of channels-last images. A tile's patch starts `above` rows above the tile and `left`
// columns to its left.
struct Images {
  std::byte* data;
  int64_t height;
  int64_t width;
  int64_t pixel_bytes;
  int64_t above = 0;
  int64_t left = 0;

  // `y` and `x` count from the corner of the first tile's patch. Returns null outside the image.
  const std::byte* Pixel(int64_t image, int64_t y, int64_t x) const {
    y -= above;
    x -= left;
    const bool inside = y >= 0 && y < height && x >= 0 && x < width;
    return inside ? data + ((image * height + y) * width + x) * pixel_bytes : nullptr;
  }
};

// Recovers one original weight from the 16 planes of its transform u. Along each axis the three
// taps are u0, u1 - u2 and u3.
template <class T>
T TapOf(const T* planes, int64_t stride, int row, int column) {
  const auto tap = [](int place, const auto& u) {
    return place == 1 ? u(1) - u(2) : u(3 * place / 2);
  };
  return tap(
      row, [&](int i) { return tap(column, [&](int j) { return planes[(4 * i + j) * stride]; }); });
}

// One tile's row in each of the 16 planes of products. In the output transform, each corner plane
// contributes to exactly one of the tile's four outputs.
template <class T>
struct TileSums {
  static constexpr std::array kCorners = {0, 3, 12, 15};
  static constexpr std::array<T, 4> kSigns = {1, -1, -1, 1};

  // Checks only the first column of the corner planes. That is enough, because together they depend
  // on every pixel of the patch, and a non-finite pixel reaches every column.
  bool IsFinite() const {
    return std::ranges::all_of(kCorners,
                               [&](int plane) { return std::isfinite(planes[plane * stride]); });
  }

  // Computes the four outputs, stores them in the corner planes and zeroes the other planes. The
  // output transform then gives the same results, and Get and Set can access each output directly.
  void Untransform() const {
    const auto line = [](int output, const auto& m) {
      return output == 0 ? m(0) + (m(1) + m(2)) : m(1) - m(2) - m(3);
    };
    for (int64_t j = 0; j < columns; ++j) {
      std::array<T, 4> outputs;
      for (int i = 0; i < 4; ++i) {
        outputs[i] = line(i / 2, [&](int y) {
          return line(i % 2, [&](int x) { return planes[(4 * y + x) * stride + j]; });
        });
      }
      for (int plane = 0; plane < kPlanes; ++plane) planes[plane * stride + j] = 0;
      for (int i = 0; i < 4; ++i) Set(i, j, outputs[i]);
    }
  }

  T Get(int output, int64_t j) const {
    return kSigns[output] * planes[kCorners[output] * stride + j];
  }
  void Set(int output, int64_t j, T value) const {
    planes[kCorners[output] * stride + j] = kSigns[output] * value;
  }

  T* planes;
  int64_t stride;
  int64_t columns;
};

class Winograd {
 protected:
  // The tiles cover y, or if `backward`, x.
  Winograd(PrimitiveCall call, const Convolution& c, bool backward)
      : call_(std::move(call)),
        c_(c),
        item_size_(ItemSize(call_.output().dtype)),
        tile_rows_(CeilDiv(backward ? c.window[0].input : c.window[0].output, 2)),
        tile_columns_(CeilDiv(backward ? c.window[1].input : c.window[1].output, 2)),
        tiles_(c.images * tile_rows_ * tile_columns_),
        zeros_(std::max(c.channels, c.filters) * item_size_) {}

  // The kernel's needs, including all scratch that has been reserved so far.
  Kernel::Needs NeedsWith(int64_t workspace_bytes) const {
    const double nanoseconds = c_.Flops() / frozen::kWinogradFlopsPerNanosecond;
    return {reserved_, workspace_bytes, nanoseconds, c_.Flops(),
            nanoseconds >= scheduling::kWorthSplittingNanoseconds};
  }

  Images InputImages(std::byte* data) const {
    return {data, c_.window[0].input, c_.window[1].input, c_.channels * item_size_};
  }
  Images OutputImages(std::byte* data) const {
    return {data, c_.window[0].output, c_.window[1].output, c_.filters * item_size_};
  }
  Images PaddedInput(std::byte* data) const {
    Images x = InputImages(data);
    x.above = c_.window[0].before;
    x.left = c_.window[1].before;
    return x;
  }

  // 16 matrices in scratch. They are an odd number of cache lines apart, so that they do not map to
  // the same L1 sets.
  struct Planes {
    int64_t offset;  // In bytes.
    int64_t row_stride;
    int64_t stride;
  };
  Planes ReservePlanes(int64_t rows, int64_t row_stride) {
    const int64_t bytes = RoundUp(rows * row_stride * item_size_, 2 * kAlignment) + kAlignment;
    return {Reserve(kPlanes * bytes), row_stride, bytes / item_size_};
  }
  int64_t Reserve(int64_t bytes) {
    return std::exchange(reserved_, reserved_ + RoundUp(bytes, kAlignment));
  }

  // Applies `transform` to `count` tiles, each between its kSide x kSide pixels and one row of the
  // planes. Pixels beyond the image's edge are read from, or written to, `outside`.
  template <int kSide>
  void TransformTiles(WinogradTransform transform, const Images& images, int64_t channels,
                      const std::byte* outside, int64_t first, int64_t count, const Planes& planes,
                      std::byte* scratch) const {
    std::array<std::byte*, size_t{kSide} * kSide> cells;
    WinogradSquare square = {cells.data(), scratch + planes.offset, planes.stride, channels};
    int64_t column = first % tile_columns_;
    int64_t row = first / tile_columns_ % tile_rows_;
    int64_t image = first / tile_columns_ / tile_rows_;
    for (; count > 0; --count, square.planes += planes.row_stride * item_size_) {
      for (int64_t i = 0, y = 2 * row - images.above; i < kSide; ++i, ++y) {
        const int64_t line = (image * images.height + y) * images.width;
        for (int64_t j = 0, x = 2 * column - images.left; j < kSide; ++j, ++x) {
          const bool inside = y >= 0 && y < images.height && x >= 0 && x < images.width;
          cells[i * kSide + j] = inside ? images.data + (line + x) * images.pixel_bytes
                                        : const_cast<std::byte*>(outside);
        }
      }
      transform(square);
      if (++column < tile_columns_) continue;
      column = 0;
      if (++row < tile_rows_) continue;
      row = 0;
      ++image;
    }
  }

  PrimitiveCall call_;
  Convolution c_;
  int64_t item_size_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  std::vector<std::byte> zeros_;
  int64_t reserved_ = 0;
  WinogradFunctions transforms_ = ImageFunctionsFor(call_.isa, call_.output().dtype).winograd;
  ProductFunctions product_ = LibraryFor(call_.isa).product(call_.output().dtype);
};

// Computes y from x, or x from y, which is the same convolution with the weights rotated by 180
// degrees.
class WinogradImageKernel final : public ImageConvolution, Winograd {
 public:
  WinogradImageKernel(const PrimitiveCall& call, const Convolution& c, bool packed,
                      std::span<const PrimitiveCall> epilogue)
      : Winograd(call, c, c.unknown == Convolution::kInput),
        packed_(packed),
        backward_(c.unknown == Convolution::kInput),
        depth_(backward_ ? c.filters : c.channels),
        columns_(backward_ ? c.channels : c.filters),
        weights_stride_(MaxPackedSize(depth_, columns_, item_size_) + kAlignment / item_size_) {
    const int64_t weight_bytes = packed_size() * item_size_;
    // Each block reads all of the weights, so where those do not fit L2 the blocks are taller.
    constexpr int64_t kWeightBytesPerStrip = 48 << 10;
    block_ = kTileRows * std::clamp<int64_t>(weight_bytes / kWeightBytesPerStrip, 4, 18);
    patches_ = ReservePlanes(block_, RoundUp(depth_ * item_size_, kAlignment) / item_size_);
    products_ =
        ReservePlanes(block_, std::min(kPlaneColumns, RoundUp(columns_, WidestLanes(item_size_))));
    discarded_ = Reserve(kPlaneColumns * item_size_);
    const int64_t channels = std::min(kPlaneColumns, columns_);
    if (!epilogue.empty()) results_ = Reserve(4 * block_ * channels * item_size_);
    needs_ = NeedsWith(packed ? 0 : weight_bytes);
    if (!epilogue.empty()) epilogue_ = PixelEpilogue(call, epilogue, channels, channels, needs_);
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    std::byte* const weights = packed_ ? buffers[call_.inputs[1].buffer] : context.workspace;
    if (!packed_) TransformAllWeights(FirstByte(buffers, call_.inputs[1]), weights, context);
    const int64_t blocks = std::min(tiles_, RoundUp(CeilDiv(tiles_, block_), context.threads));
    ParallelRanges(
        context, needs_.nanoseconds, blocks, [&](int64_t begin, int64_t end, std::byte* scratch) {
          for (int64_t block = begin; block < end; ++block) {
            const int64_t first = tiles_ * block / blocks;
            RunBlock(buffers, weights, first, tiles_ * (block + 1) / blocks - first, scratch);
          }
        });
  }

  bool CanOverwrite(int read, int written) const override {
    return epilogue_.CanOverwrite(read, written);
  }

  std::string format() const override { return Str("winograd ", backward_, ' ', product_.lanes); }
  int64_t packed_size() const override { return kPlanes * weights_stride_; }
  void PackAhead(const std::byte* weights, std::byte* packed) const override {
    const std::shared_ptr<std::byte> scratch = Allocate(needs_.scratch_bytes);
    KernelContext context;
    context.scratch = scratch.get();
    TransformAllWeights(weights, packed, context);
  }

 private:
  void TransformAllWeights(const std::byte* w, std::byte* to, KernelContext& context) const {
    ParallelRanges(context, static_cast<double>(call_.inputs[1].size()),
                   CeilDiv(columns_, product_.lanes),
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (int64_t panel = begin; panel < end; ++panel)
                       TransformWeights(w, panel, to, scratch);
                   });
  }

  // Transforms one panel of the weights into the packed layout of the products' right operands. The
  // scratch of `patches_` serves as a staging buffer for the taps.
  void TransformWeights(const std::byte* w, int64_t panel, std::byte* to,
                        std::byte* scratch) const {
    const int64_t lanes = product_.lanes;
    const int64_t filter_stride = c_.channels * kWinogradTaps;
    const int64_t column_stride = backward_ ? kWinogradTaps : filter_stride;
    std::array<std::byte*, kWinogradTaps> taps;
    for (int64_t tap = 0; tap < kWinogradTaps; ++tap) {
      taps[tap] = scratch + patches_.offset + tap * depth_ * lanes * item_size_;
      const int64_t place = backward_ ? kWinogradTaps - 1 - tap : tap;
      product_.pack({w + (panel * lanes * column_stride + place) * item_size_,
                     backward_ ? filter_stride : kWinogradTaps, column_stride, depth_,
                     std::min(lanes, columns_ - panel * lanes), taps[tap], 0});
    }
    transforms_.from_weights({taps.data(), to + panel * product_.PanelStride(depth_) * item_size_,
                              weights_stride_, depth_ * lanes});
  }

  void RunBlock(const Buffers& buffers, const std::byte* weights, int64_t first, int64_t count,
                std::byte* scratch) const {
    std::byte* const from = FirstByte(buffers, call_.inputs[0]);
    Images source = backward_ ? OutputImages(from) : PaddedInput(from);
    if (backward_) {
      source.above = 2 - c_.window[0].before;
      source.left = 2 - c_.window[1].before;
    }
    TransformTiles<4>(transforms_.from_patch, source, depth_, zeros_.data(), first, count, patches_,
                      scratch);
    const int64_t lanes = product_.lanes;
    const int64_t piece = EvenPieceLength(depth_, frozen::kProductDepth);
    const auto panels_at = [&](int64_t plane, int64_t column) {
      return weights + (plane * weights_stride_ + product_.PackedSize(depth_, column)) * item_size_;
    };
    Prefetcher upcoming;
    for (int64_t column = 0; column < columns_; column += kPlaneColumns) {
      const int64_t columns = std::min(kPlaneColumns, columns_ - column);
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        upcoming.Clear();
        if (packed_size() * item_size_ > kL2Bytes) {
          upcoming.Add(
              plane + 1 < kPlanes ? panels_at(plane + 1, column) : panels_at(0, column + columns),
              product_.PackedSize(depth_, columns) * item_size_);
        }
        for (int64_t k = 0; k < depth_; k += piece) {
          product_.multiply({scratch + patches_.offset + (plane * patches_.stride + k) * item_size_,
                             patches_.row_stride, 1,
                             panels_at(plane, column) + k * lanes * item_size_,
                             product_.PanelStride(depth_), lanes,
                             scratch + products_.offset + plane * products_.stride * item_size_,
                             products_.row_stride, count, RoundUp(columns, lanes),
                             std::min(piece, depth_ - k), k > 0, false, &upcoming});
        }
      }
      const auto mend = call_.output().dtype == DType::kFloat32
                            ? &WinogradImageKernel::MendTiles<float>
                            : &WinogradImageKernel::MendTiles<double>;
      (this->*mend)(scratch, source, first, count, weights, column, columns);
      if (epilogue_) {
        FinishTiles(buffers, first, count, column, columns, scratch);
        continue;
      }
      std::byte* const target = FirstByte(buffers, call_.output()) + column * item_size_;
      TransformTiles<2>(transforms_.to_tile, backward_ ? InputImages(target) : OutputImages(target),
                        columns, scratch + discarded_, first, count, products_, scratch);
    }
  }

  template <class T>
  void MendTiles(std::byte* scratch, const Images& source, int64_t first, int64_t count,
                 const std::byte* weights, int64_t column, int64_t columns) const {
    for (int64_t tile = 0; tile < count; ++tile) {
      const TileSums<T> sums{
          reinterpret_cast<T*>(scratch + products_.offset) + tile * products_.row_stride,
          products_.stride, columns};
      if (!sums.IsFinite()) MendInfinities(sums, source, first + tile, weights, column);
    }
  }

  // The transforms subtract pixels from each other, which turns an infinite pixel into NaN. This
  // recomputes each output whose window holds a non-finite pixel, to match the direct convolution.
  template <class T>
  [[gnu::cold]] void MendInfinities(const TileSums<T>& sums, const Images& source, int64_t tile,
                                    const std::byte* weights, int64_t first_column) const {
    const int64_t lanes = product_.lanes;
    sums.Untransform();
    std::array<bool, 4> begun = {};
    const int64_t image = tile / tile_columns_ / tile_rows_;
    for (int place = 0; place < kPlanes; ++place) {
      const int y = place / 4;
      const int x = place % 4;
      const std::byte* const cell = source.Pixel(image, 2 * (tile / tile_columns_ % tile_rows_) + y,
                                                 2 * (tile % tile_columns_) + x);
      for (int64_t k = 0; cell != nullptr && k < depth_; ++k) {
        const T pixel = reinterpret_cast<const T*>(cell)[k];
        for (int output = 0; output < 4 && !std::isfinite(pixel); ++output) {
          const int row = y - output / 2;
          const int column = x - output % 2;
          if (row < 0 || row > 2 || column < 0 || column > 2) continue;
          // Only non-finite terms are summed, since finite ones would not change the result.
          const bool is_first = !std::exchange(begun[output], true);
          for (int64_t j = 0; j < sums.columns; ++j) {
            const int64_t filter = first_column + j;
            const T* const planes = reinterpret_cast<const T*>(weights) +
                                    filter / lanes * product_.PanelStride(depth_) + k * lanes +
                                    filter % lanes;
            const T term = pixel * TapOf(planes, weights_stride_, row, column);
            sums.Set(output, j, is_first ? term : sums.Get(output, j) + term);
          }
        }
        if (std::isnan(pixel)) break;
      }
    }
  }

  // Transforms each row of tiles into two lines of pixels in scratch, and runs the epilogue on each
  // line.
  void FinishTiles(const Buffers& buffers, int64_t first, int64_t count, int64_t column,
                   int64_t columns, std::byte* scratch) const {
    const int64_t height = backward_ ? c_.window[0].input : c_.window[0].output;
    const int64_t width = backward_ ? c_.window[1].input : c_.window[1].output;
    Planes products = products_;
    while (count > 0) {
      const int64_t x = 2 * (first % tile_columns_);
      const int64_t y = 2 * (first / tile_columns_ % tile_rows_);
      const int64_t image = first / tile_columns_ / tile_rows_;
      const int64_t tiles = std::min(count, tile_columns_ - x / 2);
      const Images lines = {scratch + results_, 2, 2 * tiles,
                            std::min(kPlaneColumns, columns_) * item_size_};
      TransformTiles<2>(transforms_.to_tile, lines, columns, nullptr, 0, tiles, products, scratch);
      for (int64_t line = 0; line < std::min<int64_t>(2, height - y); ++line) {
        epilogue_.Run(buffers, scratch, lines.data + line * lines.width * lines.pixel_bytes,
                      (image * height + y + line) * width + x, std::min(lines.width, width - x),
                      column, columns);
      }
      products.offset += tiles * products.row_stride * item_size_;
      first += tiles;
      count -= tiles;
    }
  }

  bool packed_;
  bool backward_;
  int64_t depth_;
  int64_t columns_;
  int64_t weights_stride_;  // From plane to plane.
  int64_t block_;           // The most tiles that are processed at a time.
  Planes patches_;
  Planes products_;
  int64_t discarded_;
  PixelEpilogue epilogue_;
  int64_t results_ = 0;
};

// Computes w from x and y. Each task sums a square block of channels and filters over a run of
// tiles. The runs' partial sums are added in order, and the split depends only on the sizes.
class WinogradWeightsKernel final : public Kernel, Winograd {
 public:
  WinogradWeightsKernel(const PrimitiveCall& call, const Convolution& c)
      : Winograd(call, c, false),
        squares_(CeilDiv(c.channels, kPlaneColumns) * CeilDiv(c.filters, kPlaneColumns)),
        runs_(static_cast<int64_t>(std::bit_floor<uint64_t>(
            std::clamp<int64_t>(tiles_ / frozen::kShortestWinogradRun, 1,
                                CeilDiv(frozen::kEnoughWinogradTasks, squares_))))),
        results_(call_, runs_),
        patches_(ReservePlanes(frozen::kWinogradBlockTiles, kPlaneColumns)),
        gradients_(ReservePlanes(frozen::kWinogradBlockTiles, kPlaneColumns)),
        sums_(ReservePlanes(kPlaneColumns, kPlaneColumns)) {
    needs_ = NeedsWith(results_.workspace_bytes());
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    std::byte* const workspace = context.workspace;
    // For many threads the squares are smaller. That repeats transforms, and changes no sum.
    const int64_t tasks = runs_ * squares_;
    const int64_t height = tasks < context.threads ? kPlaneColumns / 2 : kPlaneColumns;
    const int64_t width = 2 * tasks < context.threads ? kPlaneColumns / 2 : kPlaneColumns;
    const int64_t across = CeilDiv(c_.filters, width);
    const int64_t blocks = CeilDiv(c_.channels, height) * across;
    ParallelRanges(context, needs_.nanoseconds, runs_ * blocks,
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (int64_t unit = begin; unit < end; ++unit) {
                       const int64_t channel = unit % blocks / across * height;
                       const int64_t filter = unit % across * width;
                       const Share share = {unit / blocks, channel,
                                            std::min(height, c_.channels - channel), filter,
                                            std::min(width, c_.filters - filter)};
                       Sum(buffers, share, scratch);
                       Store(share, scratch, results_.Of(share.run, buffers, workspace));
                     }
                   });
    results_.AddUp(buffers, workspace, context);
  }

 private:
  struct Share {
    int64_t run;
    int64_t channel;
    int64_t channels;
    int64_t filter;
    int64_t filters;
  };

  void Sum(const Buffers& buffers, const Share& share, std::byte* scratch) const {
    const Images x = PaddedInput(FirstByte(buffers, call_.inputs[0]) + share.channel * item_size_);
    const Images y = OutputImages(FirstByte(buffers, call_.inputs[1]) + share.filter * item_size_);
    const int64_t begin = tiles_ * share.run / runs_;
    const int64_t end = tiles_ * (share.run + 1) / runs_;
    const int64_t piece = EvenPieceLength(end - begin, frozen::kWinogradBlockTiles);
    for (int64_t first = begin; first < end; first += piece) {
      const int64_t count = std::min(piece, end - first);
      TransformTiles<4>(transforms_.from_patch, x, share.channels, zeros_.data(), first, count,
                        patches_, scratch);
      TransformTiles<2>(transforms_.from_tile, y, share.filters, zeros_.data(), first, count,
                        gradients_, scratch);
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        const auto at = [&](const Planes& planes) {
          return scratch + planes.offset + plane * planes.stride * item_size_;
        };
        product_.multiply({at(patches_), 1, kPlaneColumns, at(gradients_), product_.lanes,
                           kPlaneColumns, at(sums_), kPlaneColumns, share.channels,
                           RoundUp(share.filters, product_.lanes), count, first > begin});
      }
    }
  }

  // Transforms the sums into weights. The scratch of `patches_` serves as a staging buffer for the
  // taps.
  void Store(const Share& share, std::byte* scratch, std::byte* weights) const {
    VisitFloat(call_.output().dtype, [&]<class T>(T) {
      std::array<std::byte*, kWinogradTaps> taps;
      for (int64_t tap = 0; tap < kWinogradTaps; ++tap)
        taps[tap] = scratch + patches_.offset + tap * kPlaneColumns * item_size_;
      for (int64_t i = 0; i < share.channels; ++i) {
        transforms_.to_weights({taps.data(),
                                scratch + sums_.offset + i * kPlaneColumns * item_size_,
                                sums_.stride, share.filters});
        for (int64_t j = 0; j < share.filters; ++j) {
          T* const to = reinterpret_cast<T*>(weights) +
                        ((share.filter + j) * c_.channels + share.channel + i) * kWinogradTaps;
          for (int64_t tap = 0; tap < kWinogradTaps; ++tap)
            to[tap] = reinterpret_cast<const T*>(taps[tap])[j];
        }
      }
    });
  }

  int64_t squares_;
  int64_t runs_;
  RunSums results_;
  Planes patches_;
  Planes gradients_;
  Planes sums_;
};

// Whether Winograd's method applies and is faster. With too few channels, transforming the images
// costs as much as the products save.
// An image's result must not depend on its batch, so only the weights' gradient counts the images.
bool WinogradPays(const Convolution& c, int64_t fewest_tiles) {
  const int64_t images = c.unknown == Convolution::kWeights ? c.images : 1;
  const auto fits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output > 2;
  };
  return fits(c.window[0]) && fits(c.window[1]) && c.groups == 1 &&
         std::min(c.channels, c.filters) >= frozen::kFewestWinogradChannels &&
         images * c.window[0].output * c.window[1].output >= 4 * fewest_tiles;
}

}  // namespace

std::unique_ptr<Kernel> MakeWinogradKernel(const PrimitiveCall& call, const Convolution& c,
                                           std::span<const PrimitiveCall> epilogue) {
  // Weights that are transformed in each run are being trained, on batches with tiles enough.
  if (!WinogradPays(c, c.unknown == Convolution::kWeights ? frozen::kFewestWinogradTiles : 0))
    return nullptr;
  if (c.unknown == Convolution::kWeights) return std::make_unique<WinogradWeightsKernel>(call, c);
  return std::make_unique<WinogradImageKernel>(call, c, false, epilogue);
}

std::unique_ptr<ImageConvolution> MakePackedWinogradKernel(
    const PrimitiveCall& call, const Convolution& c, std::span<const PrimitiveCall> epilogue) {
  if (!WinogradPays(c, frozen::kFewestPackedWinogradTiles)) return nullptr;
  return std::make_unique<WinogradImageKernel>(call, c, true, epilogue);
}

}  // namespace oarlock::cpu
