#include "operators/cpu/image/convolution_kernel.h"

#include <cstring>
#include <limits>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/image/depthwise_kernel.h"
#include "operators/cpu/image/fold_kernel.h"
#include "operators/cpu/image/planar_kernel.h"
#include "operators/cpu/image/run_sums.h"
#include "operators/cpu/image/sweep.h"
#include "operators/cpu/image/winograd_kernel.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/cpu/widest_vectors.h"

namespace oarlock::cpu {
namespace {

// The state that the sweep-based kernels share. A depthwise convolution, in which each channel is
// its own group, is treated as a single group whose channels go in the vector lanes.
class SweepKernel {
 protected:
  SweepKernel(PrimitiveCall call, const Convolution& convolution)
      : call_(std::move(call)),
        c_(convolution),
        functions_(ImageFunctionsFor(call_.isa, call_.output().dtype)),
        item_size_(ItemSize(call_.output().dtype)),
        depthwise_(c_.channels == 1 && c_.filters == 1 && c_.groups > 1),
        groups_(depthwise_ ? 1 : c_.groups) {
    c_.window = AsColumn(c_.window);
  }

  Kernel::Needs Time() const {
    const double nanoseconds = c_.Flops() / (depthwise_ ? frozen::kChannelwiseFlopsPerNanosecond
                                                        : frozen::kConvolutionFlopsPerNanosecond);
    return {0, 0, nanoseconds, c_.Flops(), nanoseconds >= scheduling::kWorthSplittingNanoseconds};
  }

  // `source` and `target` are channel counts per group.
  Sweep MakeSweep(SweepAxis down, SweepAxis across, int64_t source, int64_t target) const {
    const SweepChannels channels = {source * c_.groups, depthwise_ ? c_.groups : source,
                                    target * c_.groups};
    return {std::move(down), std::move(across), c_.images, channels, item_size_};
  }

  PrimitiveCall call_;
  Convolution c_;
  ImageFunctions functions_;
  int64_t item_size_;
  bool depthwise_;
  int64_t groups_;
};

// Computes y from x, or x from y. Each element is a sum over (channel, tap), accumulated in pieces
// whose length depends only on the shape of the weights.
class ImageKernel final : public ImageConvolution, SweepKernel {
 public:
  ImageKernel(const PrimitiveCall& call, const Convolution& convolution, bool packed,
              std::span<const PrimitiveCall> epilogue)
      : SweepKernel(call, convolution),
        packed_(packed),
        backward_(c_.unknown == Convolution::kInput),
        sources_(backward_ ? c_.filters : c_.channels),
        columns_(depthwise_  ? c_.groups
                 : backward_ ? c_.channels
                             : c_.filters),
        panels_(CeilDiv(columns_, functions_.width)) {
    needs_ = Time();
    for (const SweepAxis& down : SweepAxes(c_.window[0], backward_)) {
      for (const SweepAxis& across : SweepAxes(c_.window[1], backward_)) AddPass(down, across);
    }
    if (!epilogue.empty()) AddEpilogue(epilogue);
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const double share = needs_.nanoseconds / static_cast<double>(passes_.size());
    for (const Pass& pass : passes_) {
      std::byte* const packed =
          packed_ ? buffers[call_.inputs[1].buffer] + pass.packed_offset * item_size_
                  : context.workspace;
      if (!packed_) PackWeights(pass, FirstByte(buffers, call_.inputs[1]), packed, context);
      // If there are too few bands for the threads, the columns are split as well.
      const int64_t bands = pass.sweep.bands() * groups_;
      const int64_t wanted = context.threads > 1 ? 2 * int64_t{context.threads} : 1;
      const int64_t cuts = depthwise_ ? 1 : std::min(panels_, CeilDiv(wanted, bands));
      ParallelRanges(context, share, bands * cuts,
                     [&](int64_t begin, int64_t end, std::byte* staged) {
                       for (int64_t unit = begin; unit < end; ++unit) {
                         const int64_t cut = unit % cuts;
                         RunBand(buffers, pass, packed, staged, unit / cuts, panels_ * cut / cuts,
                                 panels_ * (cut + 1) / cuts);
                       }
                     });
    }
  }

  bool CanOverwrite(int read, int written) const override {
    return epilogue_.CanOverwrite(read, written);
  }

  std::string format() const override {
    std::string format = Str("sweep ", backward_, ' ', c_.groups, ' ', functions_.width);
    for (const Pass& pass : passes_)
      format += Str(Shape(pass.sweep.KernelPlaces(c_.window[1].kernel)));
    return format;
  }
  int64_t packed_size() const override { return packed_size_; }
  Shape panels() const override {
    const int64_t depth = c_.channels * c_.taps();
    if (backward_ || c_.groups > 1 || passes_[0].in_weights != Grid(depth, 1)) return {};
    return {panels_, depth, functions_.width};
  }
  void PackAhead(const std::byte* weights, std::byte* packed) const override {
    KernelContext context;
    for (const Pass& pass : passes_)
      PackWeights(pass, weights, packed + pass.packed_offset * item_size_, context);
  }

 private:
  // One sweep, with the offsets of each term of the sum in the band and in the weights.
  struct Pass {
    Sweep sweep;
    Ints in_image;
    Ints in_weights;
    Ints in_packed;         // Only if depthwise.
    int64_t packed_offset;  // Where this pass's weights start in the packed weights.
  };

  void AddPass(const SweepAxis& down, const SweepAxis& across) {
    Sweep sweep = MakeSweep(down, across, sources_, depthwise_ ? 1 : columns_);
    const int64_t source_stride = (backward_ ? c_.channels : 1) * c_.taps();
    Ints in_image = Grid(sources_, 1, sweep.taps());
    Ints in_weights = Grid(sources_, source_stride, sweep.KernelPlaces(c_.window[1].kernel));
    const int64_t row = panels_ * functions_.width;
    const int64_t depth = std::ssize(in_image);
    needs_.scratch_bytes = std::max(needs_.scratch_bytes, sweep.staged_bytes());
    const int64_t packed_bytes =
        groups_ * RoundUp(columns_, WidestTile(item_size_)) * depth * item_size_;
    if (!packed_) needs_.workspace_bytes = std::max(needs_.workspace_bytes, packed_bytes);
    needs_.table_bytes += 2 * (depth + std::ssize(sweep.positions())) * int64_t{sizeof(int64_t)};
    passes_.push_back({std::move(sweep), std::move(in_image), std::move(in_weights),
                       depthwise_ ? Grid(depth, row) : Ints{}, packed_size_});
    packed_size_ += groups_ * row * depth;
  }

  // The convolution writes its results to scratch, where the epilogue reads them: a band at a time,
  // or a strip at a time if depthwise. Unless depthwise, each pixel there is padded to whole
  // vectors, so that no register tile has a column remainder.
  void AddEpilogue(std::span<const PrimitiveCall> calls) {
    padded_columns_ = depthwise_ ? columns_ : RoundUp(columns_, WidestLanes(item_size_));
    strip_ = depthwise_ ? RoundUp(CeilDiv(kEpilogueStripBytes, columns_ * item_size_), kTileRows)
                        : std::ssize(passes_[0].sweep.positions());
    in_results_ = Grid(strip_, padded_columns_);
    results_offset_ = RoundUp(needs_.scratch_bytes, kAlignment);
    needs_.scratch_bytes = results_offset_ + strip_ * padded_columns_ * item_size_;
    epilogue_ = PixelEpilogue(call_, calls, columns_, padded_columns_, needs_);
  }

  // The packed layout is [group, panel, depth, width], or if depthwise [depth, panel, width].
  void PackWeights(const Pass& pass, const std::byte* weights, std::byte* packed,
                   KernelContext& context) const {
    const int64_t depth = std::ssize(pass.in_weights);
    const int64_t width = functions_.width;
    const int64_t column_stride = (backward_ ? 1 : c_.channels) * c_.taps();
    const auto pack = [&](int64_t begin, int64_t end, std::byte*) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const int64_t column = panel % panels_ * width;
        const int64_t group = panel / panels_ * c_.filters * c_.channels * c_.taps();
        IndexedPack block = {weights + (group + column * column_stride) * item_size_,
                             pass.in_weights.data(),
                             column_stride,
                             depthwise_ ? 1 : depth,
                             std::min(width, columns_ - column),
                             packed + panel * depth * width * item_size_};
        if (!depthwise_) functions_.pack(block);
        for (int64_t k = 0; depthwise_ && k < depth; ++k, ++block.depths) {
          block.panel = packed + (pass.in_packed[k] + column) * item_size_;
          functions_.pack(block);
        }
      }
    };
    ParallelRanges(context,
                   frozen::kFilterPackNanoseconds * static_cast<double>(groups_ * columns_ * depth),
                   groups_ * panels_, pack);
  }

  // The loops are ordered so that a piece of one weight panel stays in L1 while it is multiplied by
  // all positions of the band.
  void RunBand(const Buffers& buffers, const Pass& pass, const std::byte* packed, std::byte* staged,
               int64_t index, int64_t first_panel, int64_t end_panel) const {
    const int64_t group = index % groups_;
    const Sweep::Band band = pass.sweep.BandAt(index / groups_);
    pass.sweep.CopyBand(band, FirstByte(buffers, call_.inputs[0]) + group * sources_ * item_size_,
                        staged);
    std::byte* const target = epilogue_ ? staged + results_offset_
                                        : FirstByte(buffers, call_.output()) +
                                              (band.target + group * columns_) * item_size_;
    const int64_t first_pixel = band.target / (groups_ * columns_);
    const int64_t depth = std::ssize(pass.in_image);
    IndexedProduct block = {staged,
                            pass.sweep.positions().data(),
                            pass.in_image.data(),
                            packed,
                            target,
                            (epilogue_ ? in_results_ : pass.sweep.targets()).data(),
                            band.positions,
                            columns_,
                            depth,
                            false};
    if (depthwise_) {
      if (!epilogue_) return functions_.multiply_channelwise({block, pass.in_packed.data()});
      for (int64_t done = 0; done < band.positions; done += strip_) {
        block.a_rows = pass.sweep.positions().data() + done;
        block.rows = std::min(strip_, band.positions - done);
        functions_.multiply_channelwise({block, pass.in_packed.data()});
        epilogue_.Run(buffers, staged, target, first_pixel + done, block.rows, 0, columns_);
      }
      return;
    }

    const int64_t width = functions_.width;
    const int64_t piece = EvenPieceLength(depth, frozen::kProductDepth);
    const auto piece_at = [&](int64_t panel, int64_t k) {
      return packed + ((group * panels_ + panel) * depth + k) * width * item_size_;
    };
    Prefetcher upcoming;
    if (packed_size_ * item_size_ > kL2Bytes) block.upcoming = &upcoming;
    for (int64_t k = 0; k == 0 || k < depth; k += piece) {
      block.a_depths = pass.in_image.data() + k;
      block.depth = std::min(piece, depth - k);
      block.accumulate = k > 0;
      for (int64_t panel = first_panel; panel < end_panel; ++panel) {
        upcoming.Clear();
        upcoming.Add(
            panel + 1 < end_panel ? piece_at(panel + 1, k) : piece_at(first_panel, k + block.depth),
            piece * width * item_size_);
        block.b = piece_at(panel, k);
        block.c = target + panel * width * item_size_;
        block.columns = std::min(width, padded_columns_ - panel * width);
        functions_.multiply(block);
      }
    }
    if (!epilogue_) return;
    const int64_t column = first_panel * width;
    epilogue_.Run(buffers, staged, target + column * item_size_, first_pixel, band.positions,
                  group * columns_ + column, std::min(columns_, end_panel * width) - column);
  }

  bool packed_;
  bool backward_;
  int64_t sources_;  // The number of source channels that each sum runs over.
  int64_t columns_;  // The number of target channels per group.
  int64_t panels_;
  int64_t padded_columns_ = columns_;
  std::vector<Pass> passes_;
  int64_t packed_size_ = 0;
  PixelEpilogue epilogue_;
  int64_t results_offset_ = 0;
  Ints in_results_;
  int64_t strip_ = 0;  // In pixels.
};

// Computes w from x and y, as a sum over all positions. Small weights offer too little parallelism,
// so the bands are split into runs, whose partial sums are added in order. The split depends only
// on the sizes, not on the thread count.
class WeightsKernel final : public Kernel, SweepKernel {
 public:
  WeightsKernel(const PrimitiveCall& call, const Convolution& convolution)
      : SweepKernel(call, convolution),
        sweep_(MakeSweep(ForwardAxis(c_.window[0]), ForwardAxis(c_.window[1]), c_.channels,
                         c_.filters)),
        in_image_(Grid(c_.channels, 1, sweep_.taps())),
        in_weights_(Grid(c_.channels, c_.taps(), sweep_.KernelPlaces(c_.window[1].kernel))),
        rows_(std::ssize(in_image_)),
        columns_(depthwise_ ? c_.groups : c_.filters),
        width_(depthwise_ ? columns_ : functions_.width),
        panels_(CeilDiv(columns_, width_)),
        in_sums_(Grid(rows_, width_)) {
    needs_ = Time();
    constexpr int64_t kSumsBytes = 192 << 10;  // A task's sums should stay in L2.
    runs_ = RunsOverBands(call.output(), sweep_.bands());
    const int64_t panel_bytes = rows_ * width_ * item_size_;
    most_panels_ = std::clamp<int64_t>(kSumsBytes / panel_bytes, 1, panels_);
    panel_offset_ = RoundUp(sweep_.staged_bytes(), kAlignment);
    sums_offset_ =
        panel_offset_ + frozen::kConvolutionPiecePositions * WidestTile(item_size_) * item_size_;
    const int64_t widest = depthwise_ ? columns_ : WidestTile(item_size_);
    needs_.scratch_bytes =
        sums_offset_ + std::clamp(kSumsBytes, rows_ * widest * item_size_,
                                  rows_ * RoundUp(columns_, widest) * item_size_);
    results_ = {call_, runs_};
    needs_.workspace_bytes = results_.workspace_bytes();
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t wanted = context.threads > 1 ? 2 * int64_t{context.threads} : 1;
    const int64_t cuts = std::min(
        panels_, std::max(CeilDiv(panels_, most_panels_), CeilDiv(wanted, runs_ * groups_)));
    std::byte* const workspace = context.workspace;
    // For yet more threads, each filter's weights are split too.
    const bool is_whole = !depthwise_ && rows_ == c_.channels * c_.taps();
    const int64_t parts = is_whole ? std::clamp<int64_t>(context.threads / (runs_ * groups_ * cuts),
                                                         1, CeilDiv(rows_, 8 * kTileRows))
                                   : 1;
    ParallelRanges(context, needs_.nanoseconds, runs_ * groups_ * cuts * parts,
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (int64_t index = begin; index < end; ++index) {
                       const int64_t unit = index / parts;
                       const int64_t run = unit / cuts / groups_;
                       const int64_t first_row = rows_ * (index % parts) / parts;
                       const Share share = {run,
                                            unit / cuts % groups_,
                                            panels_ * (unit % cuts) / cuts,
                                            panels_ * (unit % cuts + 1) / cuts,
                                            first_row,
                                            rows_ * (index % parts + 1) / parts - first_row};
                       Sum(buffers, share, scratch);
                       Store(share, scratch, results_.Of(run, buffers, workspace));
                     }
                   });
    results_.AddUp(buffers, workspace, context);
  }

 private:
  struct Share {
    int64_t run;
    int64_t group;
    int64_t first_panel;
    int64_t end_panel;
    int64_t first_row;
    int64_t rows;
  };

  // Accumulates the share's sums in scratch, laid out as [panel, rows, width].
  void Sum(const Buffers& buffers, const Share& share, std::byte* scratch) const {
    const std::byte* const x = FirstByte(buffers, call_.inputs[0]);
    const int64_t first = sweep_.bands() * share.run / runs_;
    for (int64_t index = first; index < sweep_.bands() * (share.run + 1) / runs_; ++index) {
      const Sweep::Band band = sweep_.BandAt(index);
      sweep_.CopyBand(band, x + share.group * c_.channels * item_size_, scratch);
      const std::byte* const y =
          FirstByte(buffers, call_.inputs[1]) + (band.target + share.group * columns_) * item_size_;
      const int64_t piece = EvenPieceLength(band.positions, frozen::kConvolutionPiecePositions);
      for (int64_t k = 0; k < band.positions; k += piece) {
        const int64_t* const in_y = sweep_.targets().data() + k;
        IndexedProduct block = {scratch,
                                in_image_.data() + share.first_row,
                                sweep_.positions().data() + k,
                                depthwise_ ? y : scratch + panel_offset_,
                                scratch + sums_offset_,
                                in_sums_.data(),
                                share.rows,
                                columns_,
                                std::min(piece, band.positions - k),
                                index > first || k > 0};
        if (depthwise_) functions_.multiply_channelwise({block, in_y});
        for (int64_t panel = share.first_panel; !depthwise_ && panel < share.end_panel; ++panel) {
          block.columns = std::min(width_, columns_ - panel * width_);
          functions_.pack({y + panel * width_ * item_size_, in_y, 1, block.depth, block.columns,
                           scratch + panel_offset_});
          functions_.multiply(block);
          block.c += rows_ * width_ * item_size_;
        }
      }
    }
  }

  void Store(const Share& share, const std::byte* scratch, std::byte* weights) const {
    VisitFloat(call_.output().dtype, [&]<class T>(T) {
      const T* sums = reinterpret_cast<const T*>(scratch + sums_offset_);
      for (int64_t panel = share.first_panel; panel < share.end_panel; ++panel) {
        const int64_t size = c_.channels * c_.taps();
        const int64_t filters = std::min(width_, columns_ - panel * width_);
        T* const to =
            reinterpret_cast<T*>(weights) + (share.group * columns_ + panel * width_) * size;
        if (rows_ == size) {
          functions_.transpose({reinterpret_cast<const std::byte*>(sums), width_,
                                reinterpret_cast<std::byte*>(to + share.first_row), size,
                                share.rows, filters});
        } else {
          std::fill_n(to, filters * size, T{0});
          for (int64_t j = 0; j < filters; ++j) {
            for (int64_t i = 0; i < rows_; ++i)
              to[j * size + in_weights_[i]] = sums[i * width_ + j];
          }
        }
        sums += rows_ * width_;
      }
    });
  }

  Sweep sweep_;
  Ints in_image_;
  Ints in_weights_;
  int64_t rows_;  // The number of weights in one filter, without those that meet only padding.
  int64_t columns_;
  int64_t width_;
  int64_t panels_;
  Ints in_sums_;
  int64_t runs_;
  int64_t most_panels_;
  int64_t panel_offset_;
  int64_t sums_offset_;
  RunSums results_;
};

// The estimated time of the sweeps over one image.
double SweepNanoseconds(const Convolution& c, int64_t item_size) {
  const bool backward = c.unknown == Convolution::kInput;
  // Each is a product over the axes, of a sum over the sweeps.
  double terms = 1;
  double staged = 1;
  double pixels = 1;
  for (const WindowAxis& window : c.window) {
    std::array<double, 3> sums = {};
    for (const SweepAxis& axis : SweepAxes(window, backward)) {
      sums[0] += static_cast<double>(axis.positions) * static_cast<double>(axis.taps.size());
      sums[1] += static_cast<double>(Extent(axis, axis.positions));
      sums[2] += static_cast<double>(axis.positions);
    }
    terms *= sums[0];
    staged *= sums[1];
    pixels *= sums[2];
  }
  // The width is AVX2's on every CPU. A tile of one vector is bound by its loads.
  const int64_t lanes = WidestLanes(item_size) / 2;
  const int64_t targets =
      std::max(RoundUp(backward ? c.channels : c.filters, lanes), 3 * lanes / 2);
  const auto source_bytes = static_cast<double>((backward ? c.filters : c.channels) * item_size);
  return static_cast<double>(c.groups) * (terms * source_bytes * static_cast<double>(targets) / 2 /
                                              frozen::kConvolutionFlopsPerNanosecond +
                                          staged * source_bytes * frozen::kCopiedByteNanoseconds +
                                          pixels * frozen::kTileRowNanoseconds);
}

// Where Winograd's method does not apply, these differ in what the lanes of a vector hold: target
// channels, adjacent pixels, or the taps of a window.
enum class Method : uint8_t { kNone, kSweep, kPlanar, kFold };

// The choice changes rounding, so it looks at neither the batch nor the instruction set.
Method ChooseMethod(const PrimitiveCall& call, const Convolution& c) {
  if (!AllDense(call) || call.inputs[0].size() == 0 || call.inputs[1].size() == 0 ||
      call.output().size() == 0)
    return Method::kNone;
  const bool backward = c.unknown == Convolution::kInput;
  const bool can_fold = backward && c.channels <= kMostOffsets / c.taps();
  if (!CanSweep(AsColumn(c.window), backward, std::max(c.channels, c.filters)))
    return can_fold ? Method::kFold : Method::kNone;
  const int64_t item_size = ItemSize(call.output().dtype);
  const int64_t lanes = WidestLanes(item_size);
  const bool is_narrow = (backward ? c.channels : c.filters) < lanes;
  const bool is_depthwise = c.channels == 1 && c.filters == 1 && c.groups >= lanes / 2;
  if (is_depthwise || !(is_narrow || can_fold)) return Method::kSweep;
  constexpr double kNever = std::numeric_limits<double>::infinity();
  const double sweep = SweepNanoseconds(c, item_size);
  const double planar = is_narrow ? PlanarNanoseconds(c, item_size) : kNever;
  const double fold = can_fold ? FoldNanoseconds(c, item_size) : kNever;
  if (sweep <= std::min(planar, fold)) return Method::kSweep;
  return planar <= fold ? Method::kPlanar : Method::kFold;
}

}  // namespace

std::unique_ptr<Kernel> MakeConvolutionKernel(const PrimitiveCall& call, const Convolution& c,
                                              std::span<const PrimitiveCall> epilogue) {
  const Method method = ChooseMethod(call, c);
  if (method == Method::kNone) return nullptr;
  if (auto kernel = MakeWinogradKernel(call, c, epilogue)) return kernel;
  if (method == Method::kPlanar) return MakePlanarKernel(call, c, epilogue);
  if (method == Method::kFold) return MakeFoldKernel(call, c, false, epilogue);
  if (c.unknown == Convolution::kWeights) return std::make_unique<WeightsKernel>(call, c);
  return std::make_unique<ImageKernel>(call, c, false, epilogue);
}

// With a stride, only a fold makes the input's gradient in one pass over its pixels.
bool ConvolutionTakesEpilogue(const PrimitiveCall& call) {
  const std::optional<Convolution> c = ConvolutionOf(call);
  if (!c || c->unknown == Convolution::kWeights) return false;
  const Method method = ChooseMethod(call, *c);
  return method != Method::kNone &&
         (method == Method::kFold || c->unknown == Convolution::kOutput ||
          (c->window[0].stride == 1 && c->window[1].stride == 1));
}

std::unique_ptr<ImageConvolution> MakePackedConvolution(const PrimitiveCall& call,
                                                        std::span<const PrimitiveCall> epilogue) {
  const std::optional<Convolution> c = ConvolutionOf(call);
  if (!c || c->unknown == Convolution::kWeights) return nullptr;
  const Method method = ChooseMethod(call, *c);
  if (method == Method::kNone || method == Method::kPlanar) return nullptr;
  if (auto kernel = MakeDepthwiseKernel(call, *c, epilogue)) return kernel;
  if (auto kernel = MakePackedWinogradKernel(call, *c, epilogue)) return kernel;
  if (method == Method::kFold) return MakeFoldKernel(call, *c, true, epilogue);
  return std::make_unique<ImageKernel>(call, *c, true, epilogue);
}

}  // namespace oarlock::cpu
