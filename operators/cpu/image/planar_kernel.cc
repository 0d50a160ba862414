#include "operators/cpu/image/planar_kernel.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/image/pixel_epilogue.h"
#include "operators/cpu/image/run_sums.h"
#include "operators/cpu/image/sweep.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/widest_vectors.h"

namespace oarlock::cpu {
namespace {

// The limits on the cells in a band. Fewer would mostly be margin, and more would leave L1 between
// one use of a plane and the next.
constexpr int64_t kFewestCells = 256;
constexpr int64_t kMostCells = 1024;

// The channels of a convolution, from the side that it reads. A band takes several small groups at
// once, so that it reads and writes whole cache lines.
struct PlaneChannels {
  PlaneChannels(const Convolution& c, int64_t item_size)
      : sources(c.unknown == Convolution::kInput ? c.filters : c.channels),
        targets(c.unknown == Convolution::kInput ? c.channels : c.filters),
        groups(c.groups),
        together(EvenPieceLength(
            groups, CeilDiv(2 * WidestLanes(item_size), std::max(sources, targets)))) {}

  int64_t shares() const { return CeilDiv(groups, together); }

  int64_t sources;  // This and `targets` are counts per group.
  int64_t targets;
  int64_t groups;
  int64_t together;  // The most groups in a share.
};

// Cell i of the plane for phase r holds the source pixel origin + i * step + r.
struct PlaneAxis : SweepAxis {
  explicit PlaneAxis(const SweepAxis& axis) : SweepAxis(axis) {
    if (taps.empty()) return;
    origin = std::min(taps.front(), taps.back());
    margin = (Extent(axis, 1) - 1) / step;
    for (const int64_t tap : taps) phases.push_back((tap - origin) % step);
    std::sort(phases.begin(), phases.end());
    phases.erase(std::unique(phases.begin(), phases.end()), phases.end());
  }

  int64_t PlaneOf(int64_t tap) const {
    return std::lower_bound(phases.begin(), phases.end(), (tap - origin) % step) - phases.begin();
  }
  int64_t CellOf(int64_t tap) const { return (tap - origin) / step; }
  int64_t bands() const { return CeilDiv(positions, band); }
  int64_t cells() const { return band + margin; }

  int64_t origin = 0;
  int64_t margin = 0;  // The cells that only hold taps.
  Ints phases;
  int64_t band = 0;  // The most positions in a band.
};

// One sweep, and the layout of its bands in scratch: the planes of the source, as
// [channel, vertical phase, horizontal phase], and then those of the target. The split into bands
// depends only on the sizes.
class PlaneSweep {
 public:
  struct Band {
    int64_t image;
    int64_t images;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    int64_t group;
    int64_t groups;
  };

  PlaneSweep(const SweepAxis& down, const SweepAxis& across, const Convolution& c,
             int64_t item_size)
      : down_(down),
        across_(across),
        channels_(c, item_size),
        images_(c.images),
        item_size_(item_size),
        phases_(std::ssize(down_.phases) * std::ssize(across_.phases)) {
    const int64_t planes = channels_.together * (phases_ * channels_.sources + channels_.targets);
    const int64_t cells = std::clamp(kL2Bytes / 2 / item_size / planes, kFewestCells, kMostCells);
    // A band is at least four times as long as its margin, on both axes.
    const int64_t rows = std::min(down_.positions, 4 * down_.margin + 1);
    across_.band =
        EvenPieceLength(across_.positions, std::max(cells / rows, 16 * across_.margin + 1));
    down_.band = EvenPieceLength(down_.positions, std::max(cells / across_.cells(), rows));
    const int64_t image_cells = Shape{down_.cells(), across_.cells()}.Count();
    band_images_ = std::clamp<int64_t>(cells / image_cells, 1, images_);
    // An odd number of cache lines spreads the planes over all L1 sets.
    const int64_t line = kPlaneLaneBytes / item_size;
    plane_ = (CeilDiv(band_images_ * image_cells, line) | 1) * line;
    target_plane_ = plane_ + kPlaneSlackBytes / item_size;
    source_bytes_ =
        Shape{channels_.together, channels_.sources, phases_, plane_, item_size}.Count() +
        kPlaneSlackBytes;

    Ints taps;
    for (const int64_t y : down_.taps) {
      for (const int64_t x : across_.taps) {
        taps.push_back((down_.PlaneOf(y) * std::ssize(across_.phases) + across_.PlaneOf(x)) *
                           plane_ +
                       down_.CellOf(y) * across_.cells() + across_.CellOf(x));
      }
    }
    in_planes_ = Grid(channels_.sources, phases_ * plane_, taps);
  }

  int64_t bands() const { return CeilDiv(images_, band_images_) * down_.bands() * across_.bands(); }
  int64_t most_pixels() const { return band_images_ * down_.band * across_.band; }
  bool TakesWholeLines() const { return across_.bands() == 1; }
  int64_t target_plane() const { return target_plane_; }
  // The offset in scratch of a plane of the target.
  int64_t TargetOffset(int64_t plane) const {
    return source_bytes_ + plane * target_plane_ * item_size_;
  }
  int64_t depth() const { return std::ssize(in_planes_); }

  Band BandAt(int64_t index, int64_t share) const {
    const int64_t column = index % across_.bands() * across_.band;
    const int64_t row = index / across_.bands() % down_.bands() * down_.band;
    const int64_t image = index / across_.bands() / down_.bands() * band_images_;
    const int64_t group = share * channels_.together;
    return {image,  std::min(band_images_, images_ - image),
            row,    std::min(down_.band, down_.positions - row),
            column, std::min(across_.band, across_.positions - column),
            group,  std::min(channels_.together, channels_.groups - group)};
  }

  // The product for the i-th group of the band, without the weights.
  PlaneProduct ProductOf(const Band& band, int64_t i, std::byte* scratch) const {
    return {scratch + i * channels_.sources * phases_ * plane_ * item_size_,
            in_planes_.data(),
            scratch + TargetOffset(i * channels_.targets),
            target_plane_,
            nullptr,
            channels_.targets,
            depth(),
            Cell(band.images - 1, band.rows - 1) + band.columns};
  }

  void CopySource(const Band& band, const std::byte* source, std::byte* scratch,
                  const ImageFunctions& functions) const {
    std::memset(scratch, 0, source_bytes_);
    const int64_t pixel = channels_.groups * channels_.sources;
    for (int64_t phase = 0; phase < phases_; ++phase) {
      const int64_t top =
          down_.origin + band.row * down_.step + down_.phases[phase / std::ssize(across_.phases)];
      const int64_t left = across_.origin + band.column * across_.step +
                           across_.phases[phase % std::ssize(across_.phases)];
      const auto [first_row, end_row] = CellsInside(down_, top, band.rows);
      const auto [first, end] = CellsInside(across_, left, band.columns);
      for (int64_t image = 0; first < end && image < band.images; ++image) {
        for (int64_t row = first_row; row < end_row; ++row) {
          const int64_t line = (band.image + image) * down_.source_size + top + row * down_.step;
          const int64_t at = line * across_.source_size + left + first * across_.step;
          functions.transpose({source + (at * pixel + band.group * channels_.sources) * item_size_,
                               across_.step * pixel,
                               scratch + (phase * plane_ + Cell(image, row) + first) * item_size_,
                               phases_ * plane_, end - first, band.groups * channels_.sources});
        }
      }
    }
  }

  // Calls `visit(first cell, first target pixel)` for each line of the band.
  template <class Visit>
  void ForEachLine(const Band& band, const Visit& visit) const {
    const int64_t x = across_.target_first + band.column * across_.target_step;
    for (int64_t image = 0; image < band.images; ++image) {
      for (int64_t row = 0; row < band.rows; ++row) {
        const int64_t y = down_.target_first + (band.row + row) * down_.target_step;
        visit(Cell(image, row),
              ((band.image + image) * down_.target_size + y) * across_.target_size + x);
      }
    }
  }
  int64_t target_step() const { return across_.target_step; }

 private:
  int64_t Cell(int64_t image, int64_t row) const {
    return (image * down_.cells() + row) * across_.cells();
  }

  // The range of cells that are not padding, if cell 0 holds the source pixel `first`.
  static std::pair<int64_t, int64_t> CellsInside(const PlaneAxis& axis, int64_t first,
                                                 int64_t positions) {
    const auto cells_below = [&](int64_t bound) {
      return std::min(CeilDiv(std::max<int64_t>(bound - first, 0), axis.step),
                      positions + axis.margin);
    };
    return {cells_below(0), cells_below(axis.source_size)};
  }

  PlaneAxis down_;
  PlaneAxis across_;
  PlaneChannels channels_;
  int64_t images_;
  int64_t item_size_;
  int64_t phases_;
  int64_t band_images_;
  int64_t plane_;  // In elements, as is the next.
  int64_t target_plane_;
  int64_t source_bytes_;
  Ints in_planes_;  // For each term of a sum, by (channel, tap).
};

class PlanarKernel : public Kernel {
 protected:
  PlanarKernel(PrimitiveCall call, const Convolution& c)
      : call_(std::move(call)),
        c_(c),
        functions_(ImageFunctionsFor(call_.isa, call_.output().dtype)),
        item_size_(ItemSize(call_.output().dtype)),
        channels_(c, item_size_) {
    c_.window = AsRow(c.window);
    needs_.flops = c.Flops();
    needs_.nanoseconds = PlanarNanoseconds(c, item_size_) * static_cast<double>(c.images);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  int64_t GroupWeights() const { return c_.filters * c_.channels * c_.taps(); }

  PrimitiveCall call_;
  Convolution c_;
  ImageFunctions functions_;
  int64_t item_size_;
  PlaneChannels channels_;
};

// Computes y from x, or x from y. It reads the weights in place.
class PlanarImageKernel final : public PlanarKernel {
 public:
  PlanarImageKernel(const PrimitiveCall& call, const Convolution& c,
                    std::span<const PrimitiveCall> epilogue)
      : PlanarKernel(call, c), backward_(c.unknown == Convolution::kInput) {
    const int64_t targets = channels_.together * channels_.targets;
    for (const SweepAxis& down : SweepAxes(c_.window[0], backward_)) {
      for (const SweepAxis& across : SweepAxes(c_.window[1], backward_)) {
        passes_.push_back({{down, across, c_, item_size_},
                           Grid(channels_.sources, (backward_ ? c_.channels : 1) * c_.taps(),
                                KernelPlaces(down, across, c_.window[1].kernel))});
        const PlaneSweep& sweep = passes_.back().sweep;
        needs_.scratch_bytes = std::max(needs_.scratch_bytes, sweep.TargetOffset(targets));
        needs_.table_bytes += 2 * sweep.depth() * int64_t{sizeof(int64_t)};
      }
    }
    if (epilogue.empty()) return;
    results_offset_ = needs_.scratch_bytes;
    needs_.scratch_bytes += passes_[0].sweep.most_pixels() * targets * item_size_;
    epilogue_ = PixelEpilogue(call_, epilogue, targets, targets, needs_);
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t shares = channels_.shares();
    for (const Pass& pass : passes_) {
      ParallelRanges(
          context, needs_.nanoseconds / static_cast<double>(passes_.size()),
          pass.sweep.bands() * shares, [&](int64_t begin, int64_t end, std::byte* scratch) {
            for (int64_t unit = begin; unit < end; ++unit) {
              const PlaneSweep::Band band = pass.sweep.BandAt(unit / shares, unit % shares);
              Multiply(buffers, pass, band, scratch);
              Store(buffers, pass.sweep, band, scratch);
            }
          });
    }
  }

  bool CanOverwrite(int read, int written) const override {
    return epilogue_.CanOverwrite(read, written);
  }

 private:
  struct Pass {
    PlaneSweep sweep;
    Ints in_weights;
  };

  void Multiply(const Buffers& buffers, const Pass& pass, const PlaneSweep::Band& band,
                std::byte* scratch) const {
    pass.sweep.CopySource(band, FirstByte(buffers, call_.inputs[0]), scratch, functions_);
    const int64_t depth = pass.sweep.depth();
    const int64_t piece = EvenPieceLength(depth, frozen::kProductDepth);
    for (int64_t i = 0; i < band.groups; ++i) {
      PlaneProduct block = pass.sweep.ProductOf(band, i, scratch);
      block.c =
          FirstByte(buffers, call_.inputs[1]) + (band.group + i) * GroupWeights() * item_size_;
      block.c_stride = (backward_ ? 1 : c_.channels) * c_.taps();
      block.in_c = pass.in_weights.data();
      for (int64_t k = 0; k == 0 || k < depth; k += piece) {
        block.depth = std::min(piece, depth - k);
        block.accumulate = k > 0;
        functions_.multiply_planes(block);
        block.in_a += block.depth;
        block.in_c += block.depth;
      }
    }
  }

  // An epilogue takes adjacent pixels: all of the band, or else one line at a time.
  void Store(const Buffers& buffers, const PlaneSweep& sweep, const PlaneSweep::Band& band,
             std::byte* scratch) const {
    const int64_t first_channel = band.group * channels_.targets;
    const int64_t channels = band.groups * channels_.targets;
    const int64_t pixel_size = (epilogue_ ? channels_.together : c_.groups) * channels_.targets;
    const int64_t at_once = (sweep.TakesWholeLines() ? band.images * band.rows : 1) * band.columns;
    std::byte* const results = scratch + results_offset_;
    int64_t waiting = 0;
    sweep.ForEachLine(band, [&](int64_t cell, int64_t pixel) {
      std::byte* const to = epilogue_ ? results + waiting * pixel_size * item_size_
                                      : FirstByte(buffers, call_.output()) +
                                            (pixel * pixel_size + first_channel) * item_size_;
      functions_.transpose({scratch + sweep.TargetOffset(0) + cell * item_size_,
                            sweep.target_plane(), to, sweep.target_step() * pixel_size, channels,
                            band.columns});
      waiting += band.columns;
      if (!epilogue_ || waiting < at_once) return;
      epilogue_.Run(buffers, scratch, results, pixel + band.columns - at_once, at_once,
                    first_channel, channels);
      waiting = 0;
    });
  }

  bool backward_;
  std::vector<Pass> passes_;
  PixelEpilogue epilogue_;
  int64_t results_offset_ = 0;
};

// Computes w from x and y. Each weight is summed in a fixed number of lanes, which are added up at
// the end of a run of bands. A mask hides the cells of the margin, since 0 times a NaN is not 0.
class PlanarWeightsKernel final : public PlanarKernel {
 public:
  PlanarWeightsKernel(const PrimitiveCall& call, const Convolution& c)
      : PlanarKernel(call, c),
        sweep_(ForwardAxis(c_.window[0]), ForwardAxis(c_.window[1]), c_, item_size_),
        in_weights_(Grid(c_.channels, c_.taps(),
                         KernelPlaces(ForwardAxis(c_.window[0]), ForwardAxis(c_.window[1]),
                                      c_.window[1].kernel))),
        mask_offset_(sweep_.TargetOffset(channels_.together * c_.filters)),
        sums_offset_(sweep_.TargetOffset(channels_.together * c_.filters + 1)),
        group_bytes_(c_.filters * sweep_.depth() * kPlaneLaneBytes),
        results_(call_, RunsOverBands(call_.output(), sweep_.bands())) {
    needs_.scratch_bytes = sums_offset_ + channels_.together * group_bytes_;
    needs_.workspace_bytes = results_.workspace_bytes();
    needs_.table_bytes = 2 * sweep_.depth() * int64_t{sizeof(int64_t)};
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t shares = channels_.shares();
    const int64_t runs = results_.runs();
    std::byte* const workspace = context.workspace;
    ParallelRanges(context, needs_.nanoseconds, runs * shares,
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (int64_t unit = begin; unit < end; ++unit) {
                       const int64_t run = unit / shares;
                       std::memset(scratch + sums_offset_, 0, channels_.together * group_bytes_);
                       for (int64_t index = sweep_.bands() * run / runs;
                            index < sweep_.bands() * (run + 1) / runs; ++index)
                         Sum(buffers, sweep_.BandAt(index, unit % shares), scratch);
                       Store(sweep_.BandAt(0, unit % shares), scratch + sums_offset_,
                             results_.Of(run, buffers, workspace));
                     }
                   });
    results_.AddUp(buffers, workspace, context);
  }

 private:
  void Sum(const Buffers& buffers, const PlaneSweep::Band& band, std::byte* scratch) const {
    sweep_.CopySource(band, FirstByte(buffers, call_.inputs[0]), scratch, functions_);
    std::byte* const planes = scratch + sweep_.TargetOffset(0);
    std::memset(planes, 0, sums_offset_ - sweep_.TargetOffset(0));
    const std::byte* const y =
        FirstByte(buffers, call_.inputs[1]) + band.group * c_.filters * item_size_;
    const int64_t pixel_size = c_.groups * c_.filters;
    sweep_.ForEachLine(band, [&](int64_t cell, int64_t pixel) {
      functions_.transpose({y + pixel * pixel_size * item_size_, pixel_size,
                            planes + cell * item_size_, sweep_.target_plane(), band.columns,
                            band.groups * c_.filters});
      std::memset(scratch + mask_offset_ + cell * item_size_, 0xFF, band.columns * item_size_);
    });
    for (int64_t i = 0; i < band.groups; ++i) {
      PlaneProduct block = sweep_.ProductOf(band, i, scratch);
      block.c = scratch + sums_offset_ + i * group_bytes_;
      block.mask = scratch + mask_offset_;
      functions_.correlate_planes(block);
    }
  }

  void Store(const PlaneSweep::Band& band, const std::byte* sums, std::byte* weights) const {
    VisitFloat(call_.output().dtype, [&]<class T>(T) {
      constexpr int64_t kLanes = kPlaneLaneBytes / sizeof(T);
      const T* lanes = reinterpret_cast<const T*>(sums);
      T* filter = reinterpret_cast<T*>(weights) + band.group * GroupWeights();
      std::fill_n(filter, band.groups * GroupWeights(), T{0});
      for (int64_t i = 0; i < band.groups * c_.filters; ++i, filter += c_.channels * c_.taps()) {
        for (const int64_t place : in_weights_) {
          filter[place] = std::accumulate(lanes, lanes + kLanes, T{0});
          lanes += kLanes;
        }
      }
    });
  }

  PlaneSweep sweep_;
  Ints in_weights_;
  int64_t mask_offset_;
  int64_t sums_offset_;
  int64_t group_bytes_;  // Of its sums.
  RunSums results_;
};

}  // namespace

double PlanarNanoseconds(const Convolution& c, int64_t item_size) {
  const PlaneChannels channels(c, item_size);
  const Window window = AsRow(c.window);
  // Each is a product over the axes, of a sum over the sweeps.
  double terms = 1;
  double cells = 1;
  double pixels = 1;
  double lines = 1;
  for (int i = 0; i < 2; ++i) {
    std::array<double, 4> sums = {};
    for (const SweepAxis& sweep : SweepAxes(window[i], c.unknown == Convolution::kInput)) {
      const PlaneAxis axis(sweep);
      const auto length = static_cast<double>(axis.positions + axis.margin);
      const auto phases = static_cast<double>(axis.phases.size());
      sums[0] += (i == 0 ? static_cast<double>(axis.positions) : length) *
                 static_cast<double>(axis.taps.size());
      sums[1] += length * phases;
      sums[2] += static_cast<double>(axis.positions);
      sums[3] += i == 0 ? length * phases : phases + 1;
    }
    terms *= sums[0];
    cells *= sums[1];
    pixels *= sums[2];
    lines *= sums[3];
  }
  const auto sources = static_cast<double>(c.groups * channels.sources);
  const auto targets = static_cast<double>(channels.targets);
  // Loading the pixels takes about as long as one more target channel.
  return terms * sources * (targets + 1) * static_cast<double>(item_size) / 2 /
             frozen::kConvolutionFlopsPerNanosecond +
         (cells * sources + pixels * targets * static_cast<double>(c.groups)) *
             frozen::kMatrixPackNanoseconds +
         lines * static_cast<double>(channels.shares()) * frozen::kRowCopyNanoseconds;
}

std::unique_ptr<Kernel> MakePlanarKernel(const PrimitiveCall& call, const Convolution& c,
                                         std::span<const PrimitiveCall> epilogue) {
  if (c.unknown == Convolution::kWeights) return std::make_unique<PlanarWeightsKernel>(call, c);
  return std::make_unique<PlanarImageKernel>(call, c, epilogue);
}

}  // namespace oarlock::cpu
