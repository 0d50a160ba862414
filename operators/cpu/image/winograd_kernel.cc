#include "operators/cpu/winograd_kernel.h"

#include <array>
#include <bit>
#include <utility>

#include "framework/place.h"
#include "operators/cpu/image_library.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/room.h"
#include "operators/cpu/run_sums.h"
#include "operators/cpu/vector_library.h"

namespace oarlock::cpu {
namespace {

constexpr int64_t kPlanes = 16;
constexpr int64_t kWinogradTaps = 9;
// The channels that are taken at a time, so that their planes stay in L2.
constexpr int64_t kPlaneColumns = 64;
constexpr double kWinogradFlopsPerNanosecond = 100;  // Counted as the direct form's.

// Channels-last images. A tile's square starts this far above and to the left of the tile.
struct Images {
  std::byte* data;
  int64_t height;
  int64_t width;
  int64_t pixel_bytes;
  int64_t above = 0;
  int64_t left = 0;
};

class Winograd {
 protected:
  // The tiles cover y, or if `backward`, x.
  Winograd(PrimitiveCall call, const Convolution& c, bool backward)
      : call_(std::move(call)),
        c_(c),
        item_(ItemSize(call_.output.dtype)),
        tile_rows_(CeilDiv(backward ? c.window[0].input : c.window[0].output, 2)),
        tile_columns_(CeilDiv(backward ? c.window[1].input : c.window[1].output, 2)),
        tiles_(c.images * tile_rows_ * tile_columns_),
        zeros_(std::max(c.channels, c.filters) * item_) {}

  // With the scratch that has been reserved so far.
  Kernel::Needs NeedsWith(int64_t workspace_bytes) const {
    const double nanoseconds = c_.Flops() / kWinogradFlopsPerNanosecond;
    return {reserved_, workspace_bytes, nanoseconds, c_.Flops(),
            nanoseconds >= kWorthSplittingNanoseconds};
  }

  Images InputImages(std::byte* data) const {
    return {data, c_.window[0].input, c_.window[1].input, c_.channels * item_};
  }
  Images OutputImages(std::byte* data) const {
    return {data, c_.window[0].output, c_.window[1].output, c_.filters * item_};
  }
  Images PaddedInput(std::byte* data) const {
    Images x = InputImages(data);
    x.above = c_.window[0].before;
    x.left = c_.window[1].before;
    return x;
  }

  // 16 matrices in scratch. The odd line between them keeps them out of each other's sets in L1.
  struct Planes {
    int64_t offset;  // In bytes.
    int64_t row_stride;
    int64_t stride;
  };
  Planes ReservePlanes(int64_t rows, int64_t row_stride) {
    const int64_t bytes = RoundUp(rows * row_stride * item_, 2 * kAlignment) + kAlignment;
    return {Reserve(kPlanes * bytes), row_stride, bytes / item_};
  }
  int64_t Reserve(int64_t bytes) {
    return std::exchange(reserved_, reserved_ + RoundUp(bytes, kAlignment));
  }

  // Transforms between the squares of `count` tiles and as many rows of the planes. A cell that
  // lies outside its image is at `outside`.
  template <int kSide>
  void TransformTiles(WinogradTransform transform, const Images& images, int64_t channels,
                      const std::byte* outside, int64_t first, int64_t count, const Planes& planes,
                      std::byte* scratch) const {
    std::array<std::byte*, size_t{kSide} * kSide> cells;
    WinogradSquare square = {cells.data(), scratch + planes.offset, planes.stride, channels};
    int64_t column = first % tile_columns_;
    int64_t row = first / tile_columns_ % tile_rows_;
    int64_t image = first / tile_columns_ / tile_rows_;
    for (; count > 0; --count, square.planes += planes.row_stride * item_) {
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
  int64_t item_;
  int64_t tile_rows_;
  int64_t tile_columns_;
  int64_t tiles_;
  std::vector<std::byte> zeros_;
  int64_t reserved_ = 0;
  WinogradFunctions transforms_ = ActiveImageFunctions(call_.output.dtype).winograd;
  ProductFunctions product_ = ActiveLibrary().product(call_.output.dtype);
};

// Computes y from x; or x from y, which is the same with the weights turned by half a circle.
class WinogradImageKernel final : public ImageConvolution, Winograd {
 public:
  WinogradImageKernel(const PrimitiveCall& call, const Convolution& c, bool packed,
                      std::span<const PrimitiveCall> epilogue)
      : Winograd(call, c, c.unknown == Convolution::kInput),
        packed_(packed),
        backward_(c.unknown == Convolution::kInput),
        depth_(backward_ ? c.filters : c.channels),
        columns_(backward_ ? c.channels : c.filters),
        weights_stride_(PackedRoom(depth_, columns_, item_) + kAlignment / item_) {
    const int64_t weight_bytes = packed_size() * item_;
    // Each block reads all of the weights, so where those do not fit L2 the blocks are taller.
    constexpr int64_t kWeightBytesPerStrip = 48 << 10;
    block_ = kTileRows * std::clamp<int64_t>(weight_bytes / kWeightBytesPerStrip, 4, 18);
    patches_ = ReservePlanes(block_, RoundUp(depth_ * item_, kAlignment) / item_);
    products_ =
        ReservePlanes(block_, std::min(kPlaneColumns, RoundUp(columns_, WidestLanes(item_))));
    discarded_ = Reserve(kPlaneColumns * item_);
    const int64_t channels = std::min(kPlaneColumns, columns_);
    if (!epilogue.empty()) results_ = Reserve(4 * block_ * channels * item_);
    needs_ = NeedsWith(packed ? 0 : weight_bytes);
    if (!epilogue.empty())
      epilogue_ = PixelEpilogue(epilogue, call.output, channels, channels, needs_);
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    std::byte* const weights = packed_ ? buffers[call_.inputs[1].buffer] : context.workspace;
    if (!packed_) TransformAllWeights(FirstByte(buffers, call_.inputs[1]), weights, context);
    const int64_t blocks = std::min(tiles_, RoundUp(CeilDiv(tiles_, block_), context.threads));
    ShareOut(context, needs_.nanoseconds, blocks,
             [&](int64_t begin, int64_t end, std::byte* scratch) {
               for (int64_t block = begin; block < end; ++block) {
                 const int64_t first = tiles_ * block / blocks;
                 RunBlock(buffers, weights, first, tiles_ * (block + 1) / blocks - first, scratch);
               }
             });
  }

  bool CanOverwrite(int read, int written) const override {
    return read != call_.inputs[0].buffer && epilogue_.CanOverwrite(read, written);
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
    ShareOut(context, static_cast<double>(call_.inputs[1].size()),
             CeilDiv(columns_, product_.lanes),
             [&](int64_t begin, int64_t end, std::byte* scratch) {
               for (int64_t panel = begin; panel < end; ++panel)
                 TransformWeights(w, panel, to, scratch);
             });
  }

  // Into the packed form of the products' right operands. The taps pass through the patches' room.
  void TransformWeights(const std::byte* w, int64_t panel, std::byte* to,
                        std::byte* scratch) const {
    const int64_t lanes = product_.lanes;
    const int64_t filter_stride = c_.channels * kWinogradTaps;
    const int64_t column_stride = backward_ ? kWinogradTaps : filter_stride;
    std::array<std::byte*, kWinogradTaps> taps;
    for (int64_t tap = 0; tap < kWinogradTaps; ++tap) {
      taps[tap] = scratch + patches_.offset + tap * depth_ * lanes * item_;
      const int64_t place = backward_ ? kWinogradTaps - 1 - tap : tap;
      product_.pack({w + (panel * lanes * column_stride + place) * item_,
                     backward_ ? filter_stride : kWinogradTaps, column_stride, depth_,
                     std::min(lanes, columns_ - panel * lanes), taps[tap], 0});
    }
    transforms_.from_weights({taps.data(), to + panel * product_.PanelStride(depth_) * item_,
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
    const int64_t piece = PieceOf(depth_, kMaxDepth);
    const auto panels_at = [&](int64_t plane, int64_t column) {
      return weights + (plane * weights_stride_ + product_.PackedSize(depth_, column)) * item_;
    };
    Prefetcher upcoming;
    for (int64_t column = 0; column < columns_; column += kPlaneColumns) {
      const int64_t columns = std::min(kPlaneColumns, columns_ - column);
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        upcoming.Clear();
        if (packed_size() * item_ > kL2Bytes) {
          upcoming.Add(
              plane + 1 < kPlanes ? panels_at(plane + 1, column) : panels_at(0, column + columns),
              product_.PackedSize(depth_, columns) * item_);
        }
        for (int64_t k = 0; k < depth_; k += piece) {
          product_.multiply({scratch + patches_.offset + (plane * patches_.stride + k) * item_,
                             patches_.row_stride, 1, panels_at(plane, column) + k * lanes * item_,
                             product_.PanelStride(depth_), lanes,
                             scratch + products_.offset + plane * products_.stride * item_,
                             products_.row_stride, count, RoundUp(columns, lanes),
                             std::min(piece, depth_ - k), k > 0, false, &upcoming});
        }
      }
      if (epilogue_) {
        FinishTiles(buffers, first, count, column, columns, scratch);
        continue;
      }
      std::byte* const target = FirstByte(buffers, call_.output) + column * item_;
      TransformTiles<2>(transforms_.to_tile, backward_ ? InputImages(target) : OutputImages(target),
                        columns, scratch + discarded_, first, count, products_, scratch);
    }
  }

  // The tiles of one row become two lines of pixels in scratch, which the epilogue takes in turn.
  void FinishTiles(const Buffers& buffers, int64_t first, int64_t count, int64_t column,
                   int64_t columns, std::byte* scratch) const {
    const int64_t height = c_.window[0].output;
    const int64_t width = c_.window[1].output;
    Planes products = products_;
    while (count > 0) {
      const int64_t x = 2 * (first % tile_columns_);
      const int64_t y = 2 * (first / tile_columns_ % tile_rows_);
      const int64_t image = first / tile_columns_ / tile_rows_;
      const int64_t tiles = std::min(count, tile_columns_ - x / 2);
      const Images lines = {scratch + results_, 2, 2 * tiles,
                            std::min(kPlaneColumns, columns_) * item_};
      TransformTiles<2>(transforms_.to_tile, lines, columns, nullptr, 0, tiles, products, scratch);
      for (int64_t line = 0; line < std::min<int64_t>(2, height - y); ++line) {
        epilogue_.Run(buffers, scratch, lines.data + line * lines.width * lines.pixel_bytes,
                      (image * height + y + line) * width + x, std::min(lines.width, width - x),
                      column, columns);
      }
      products.offset += tiles * products.row_stride * item_;
      first += tiles;
      count -= tiles;
    }
  }

  bool packed_;
  bool backward_;
  int64_t depth_;
  int64_t columns_;
  int64_t weights_stride_;  // From plane to plane.
  int64_t block_;           // The most tiles that are taken at a time.
  Planes patches_;
  Planes products_;
  int64_t discarded_;
  PixelEpilogue epilogue_;
  int64_t results_ = 0;
};

// Computes w from x and y. A task takes a square of channels and filters through a run of tiles.
// The runs' sums are added in order, and the sizes alone fix the cut.
class WinogradWeightsKernel final : public Kernel, Winograd {
 public:
  WinogradWeightsKernel(const PrimitiveCall& call, const Convolution& c)
      : Winograd(call, c, false),
        across_(CeilDiv(c.filters, kPlaneColumns)),
        squares_(CeilDiv(c.channels, kPlaneColumns) * across_),
        runs_(static_cast<int64_t>(std::bit_floor<uint64_t>(
            std::clamp<int64_t>(tiles_ / kShortestRun, 1, CeilDiv(kEnoughTasks, squares_))))),
        results_(call.output, runs_),
        patches_(ReservePlanes(kBlock, kPlaneColumns)),
        gradients_(ReservePlanes(kBlock, kPlaneColumns)),
        sums_(ReservePlanes(kPlaneColumns, kPlaneColumns)) {
    needs_ = NeedsWith(results_.workspace_bytes());
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    std::byte* const workspace = context.workspace;
    ShareOut(context, needs_.nanoseconds, runs_ * squares_,
             [&](int64_t begin, int64_t end, std::byte* scratch) {
               for (int64_t unit = begin; unit < end; ++unit) {
                 const int64_t channel = unit % squares_ / across_ * kPlaneColumns;
                 const int64_t filter = unit % across_ * kPlaneColumns;
                 const Share share = {unit / squares_, channel,
                                      std::min(kPlaneColumns, c_.channels - channel), filter,
                                      std::min(kPlaneColumns, c_.filters - filter)};
                 Sum(buffers, share, scratch);
                 Store(share, scratch, results_.Of(share.run, buffers, workspace));
               }
             });
    results_.AddUp(buffers, workspace);
  }

 private:
  static constexpr int64_t kBlock = 48;  // Of tiles: the depth of one product.
  static constexpr int64_t kShortestRun = 256;
  static constexpr int64_t kEnoughTasks = 16;

  struct Share {
    int64_t run;
    int64_t channel;
    int64_t channels;
    int64_t filter;
    int64_t filters;
  };

  void Sum(const Buffers& buffers, const Share& share, std::byte* scratch) const {
    const Images x = PaddedInput(FirstByte(buffers, call_.inputs[0]) + share.channel * item_);
    const Images y = OutputImages(FirstByte(buffers, call_.inputs[1]) + share.filter * item_);
    const int64_t begin = tiles_ * share.run / runs_;
    const int64_t end = tiles_ * (share.run + 1) / runs_;
    const int64_t piece = PieceOf(end - begin, kBlock);
    for (int64_t first = begin; first < end; first += piece) {
      const int64_t count = std::min(piece, end - first);
      TransformTiles<4>(transforms_.from_patch, x, share.channels, zeros_.data(), first, count,
                        patches_, scratch);
      TransformTiles<2>(transforms_.from_tile, y, share.filters, zeros_.data(), first, count,
                        gradients_, scratch);
      for (int64_t plane = 0; plane < kPlanes; ++plane) {
        const auto at = [&](const Planes& planes) {
          return scratch + planes.offset + plane * planes.stride * item_;
        };
        product_.multiply({at(patches_), 1, kPlaneColumns, at(gradients_), product_.lanes,
                           kPlaneColumns, at(sums_), kPlaneColumns, share.channels,
                           RoundUp(share.filters, product_.lanes), count, first > begin});
      }
    }
  }

  // The taps pass through the patches' room.
  void Store(const Share& share, std::byte* scratch, std::byte* weights) const {
    VisitFloat(call_.output.dtype, [&]<class T>(T) {
      std::array<std::byte*, kWinogradTaps> taps;
      for (int64_t tap = 0; tap < kWinogradTaps; ++tap)
        taps[tap] = scratch + patches_.offset + tap * kPlaneColumns * item_;
      for (int64_t i = 0; i < share.channels; ++i) {
        transforms_.to_weights({taps.data(), scratch + sums_.offset + i * kPlaneColumns * item_,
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

  int64_t across_;
  int64_t squares_;
  int64_t runs_;
  RunSums results_;
  Planes patches_;
  Planes gradients_;
  Planes sums_;
};

// With fewer channels the images' transforms cost what the products save.
bool WinogradPays(const Convolution& c, int64_t fewest_tiles) {
  constexpr int64_t kFewestChannels = 24;
  const auto fits = [](const WindowAxis& axis) {
    return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1 && axis.output > 2;
  };
  return fits(c.window[0]) && fits(c.window[1]) && c.groups == 1 &&
         std::min(c.channels, c.filters) >= kFewestChannels &&
         c.images * c.window[0].output * c.window[1].output >= 4 * fewest_tiles;
}

}  // namespace

std::unique_ptr<Kernel> MakeWinogradKernel(const PrimitiveCall& call, const Convolution& c) {
  constexpr int64_t kFewestTiles = 128;  // With fewer, the weights' transforms cost what is saved.
  if (!WinogradPays(c, kFewestTiles)) return nullptr;
  if (c.unknown == Convolution::kWeights) return std::make_unique<WinogradWeightsKernel>(call, c);
  return std::make_unique<WinogradImageKernel>(call, c, false, std::span<const PrimitiveCall>());
}

std::unique_ptr<ImageConvolution> MakePackedWinogradKernel(
    const PrimitiveCall& call, const Convolution& c, std::span<const PrimitiveCall> epilogue) {
  // The transformed weights are 16/9 of the plain ones, and a few tiles do not repay fetching them.
  constexpr int64_t kFewestTiles = 32;
  if (!WinogradPays(c, kFewestTiles)) return nullptr;
  return std::make_unique<WinogradImageKernel>(call, c, true, epilogue);
}

}  // namespace oarlock::cpu
