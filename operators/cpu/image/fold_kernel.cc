#include "operators/cpu/image/fold_kernel.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/cpu/widest_vectors.h"

namespace oarlock::cpu {
namespace {

// The number of patches that are computed and then folded at a time.
constexpr int64_t kFoldRows = 8 * kTileRows;
// Their columns are cut into chunks of this length. An element of x adds its terms by chunk and
// then by window, so that neither the batch nor the threads change their order.
constexpr int64_t kFoldColumns = frozen::kProductDepth;

// How many successive taps of a window are adjacent in the image.
int64_t AdjacentTaps(const Convolution& c) {
  const auto [down, across] = AsColumn(c.window);
  if (c.groups > 1 || (across.dilation > 1 && across.kernel > 1)) return 1;
  const bool whole_lines =
      across.output == 1 && across.before == 0 && across.kernel == across.input;
  return whole_lines && down.dilation == 1 ? c.taps() : across.kernel;
}

class FoldKernel final : public ImageConvolution {
 public:
  FoldKernel(PrimitiveCall call, const Convolution& c, bool packed,
             std::span<const PrimitiveCall> epilogue)
      : call_(std::move(call)),
        c_(c),
        packed_(packed),
        product_(LibraryFor(call_.isa).product(call_.output().dtype)),
        fold_(ImageFunctionsFor(call_.isa, call_.output().dtype).fold),
        item_size_(ItemSize(call_.output().dtype)),
        columns_(c.taps() * c.channels),
        adjacent_taps_(AdjacentTaps(c)) {
    c_.window = AsColumn(c.window);
    const auto& [down, across] = c_.window;
    for (int64_t column = 0; column < columns_; column += kFoldColumns) AddChunk(column);
    // A band stays in L2, unless its windows would then be too few to amortise loading the weights,
    // or would mostly be those that its neighbours compute too.
    line_bytes_ = across.input * c.groups * c.channels * item_size_;
    const int64_t lines = std::max({kL2Bytes / 4 / line_bytes_, 4 * down.kernel * down.dilation,
                                    CeilDiv(kFoldRows, across.output) * down.stride});
    most_lines_ = EvenPieceLength(down.input, lines);
    most_images_ = std::clamp<int64_t>(std::max(kL2Bytes / 4 / line_bytes_ / down.input,
                                                kFoldRows / (down.output * across.output)),
                                       1, most_lines_ == down.input ? c.images : 1);

    needs_.flops = c.Flops();
    needs_.nanoseconds = FoldNanoseconds(c, item_size_) * static_cast<double>(c.images);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
    needs_.scratch_bytes = results_offset_ = kFoldRows * PatchStride() * item_size_;
    needs_.table_bytes = CeilDiv(c.taps(), adjacent_taps_) * int64_t{sizeof(FoldRun)};
    if (!packed)
      needs_.workspace_bytes =
          c.groups * MaxPackedSize(c.filters, columns_, item_size_) * item_size_;
    if (epilogue.empty()) return;
    needs_.scratch_bytes += most_images_ * most_lines_ * line_bytes_;
    epilogue_ =
        PixelEpilogue(call_, epilogue, c.groups * c.channels, c.groups * c.channels, needs_);
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    std::byte* const weights = packed_ ? buffers[call_.inputs[1].buffer] : context.workspace;
    if (!packed_) PackWeights(FirstByte(buffers, call_.inputs[1]), weights, context);
    const int64_t threads = needs_.uses_threads ? context.threads : 1;
    const int64_t height = c_.window[0].input;
    const int64_t batches = std::min(RoundUp(CeilDiv(c_.images, most_images_), threads), c_.images);
    int64_t bands = CeilDiv(height, most_lines_);
    if (batches < threads) bands = std::min(RoundUp(bands, CeilDiv(threads, batches)), height);
    ParallelRanges(context, needs_.nanoseconds, batches * bands,
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (int64_t unit = begin; unit < end; ++unit) {
                       const int64_t batch = unit / bands;
                       const int64_t band = unit % bands;
                       RunBand(buffers, weights, scratch,
                               {c_.images * batch / batches, c_.images * (batch + 1) / batches,
                                height * band / bands, height * (band + 1) / bands});
                     }
                   });
  }

  bool CanOverwrite(int read, int written) const override {
    return epilogue_.CanOverwrite(read, written);
  }

  std::string format() const override { return Str("fold ", c_.groups, ' ', product_.lanes); }
  int64_t packed_size() const override {
    return c_.groups * product_.PackedSize(c_.filters, columns_);
  }
  void PackAhead(const std::byte* weights, std::byte* packed) const override {
    KernelContext context;
    PackWeights(weights, packed, context);
  }

 private:
  struct Chunk {
    int64_t column;
    int64_t columns;
    std::vector<FoldRun> runs;
  };

  // Some lines of one image, or all lines of several.
  struct Band {
    int64_t first_image;
    int64_t end_image;
    int64_t first_line;
    int64_t end_line;
  };

  int64_t PatchStride() const {
    return RoundUp(std::min(columns_, kFoldColumns), WidestLanes(item_size_));
  }

  void AddChunk(int64_t first) {
    const auto& [down, across] = c_.window;
    const int64_t run = adjacent_taps_ * c_.channels;
    const int64_t end = std::min(first + kFoldColumns, columns_);
    Chunk& chunk = chunks_.emplace_back(first, end - first);
    for (int64_t column = first; column < end; column += chunk.runs.back().length) {
      const int64_t tap = column / run * adjacent_taps_;
      chunk.runs.push_back(
          {column - first, std::min(run - column % run, end - column),
           tap / across.kernel * down.dilation,
           tap % across.kernel * across.dilation * c_.groups * c_.channels + column % run});
    }
  }

  // The packed layout is [group, panel, filter, lane].
  void PackWeights(const std::byte* weights, std::byte* packed, KernelContext& context) const {
    const int64_t lanes = product_.lanes;
    const int64_t panels = CeilDiv(columns_, lanes);
    const auto pack = [&]<class T>(T, int64_t panel) {
      const T* from = reinterpret_cast<const T*>(weights) + panel / panels * c_.filters * columns_;
      T* to = reinterpret_cast<T*>(packed) + panel * product_.PanelStride(c_.filters);
      // The lanes past the last column repeat it.
      std::array<int64_t, kPlaneLaneBytes / sizeof(T)> places;
      for (int64_t j = 0; j < lanes; ++j) {
        const int64_t column = std::min(panel % panels * lanes + j, columns_ - 1);
        places[j] = column % c_.channels * c_.taps() + column / c_.channels;
      }
      for (int64_t filter = 0; filter < c_.filters; ++filter, from += columns_, to += lanes) {
        for (int64_t j = 0; j < lanes; ++j) to[j] = from[places[j]];
      }
    };
    ParallelRanges(context,
                   frozen::kFilterPackNanoseconds * static_cast<double>(call_.inputs[1].size()),
                   c_.groups * panels, [&](int64_t begin, int64_t end, std::byte*) {
                     for (int64_t panel = begin; panel < end; ++panel)
                       VisitFloat(call_.output().dtype, [&](auto zero) { pack(zero, panel); });
                   });
  }

  // The range of the band's windows whose patches have columns of the chunk that reach the band.
  std::pair<int64_t, int64_t> WindowsOf(const Band& band, const Chunk& chunk) const {
    const auto& [down, across] = c_.window;
    const auto rows_above = [&](int64_t line, int64_t column) {
      const int64_t distance = line - down.Source(0, column / c_.channels / across.kernel);
      return std::min(CeilDiv(std::max<int64_t>(distance, 0), down.stride), down.output);
    };
    const int64_t earlier_rows = (band.end_image - band.first_image - 1) * down.output;
    return {rows_above(band.first_line, chunk.column + chunk.columns - 1) * across.output,
            (earlier_rows + rows_above(band.end_line, chunk.column)) * across.output};
  }

  void RunBand(const Buffers& buffers, const std::byte* weights, std::byte* scratch,
               const Band& band) const {
    const auto& [down, across] = c_.window;
    const int64_t first_line = band.first_image * down.input + band.first_line;
    const int64_t lines = (band.end_image - band.first_image) * (band.end_line - band.first_line);
    std::byte* const x = epilogue_ ? scratch + results_offset_
                                   : FirstByte(buffers, call_.output()) + first_line * line_bytes_;
    std::memset(x, 0, lines * line_bytes_);
    const int64_t y_pixel = c_.groups * c_.filters * item_size_;
    const std::byte* const y = FirstByte(buffers, call_.inputs[0]) +
                               band.first_image * down.output * across.output * y_pixel;
    for (int64_t group = 0; group < c_.groups; ++group) {
      for (const Chunk& chunk : chunks_) {
        const int64_t panels = group * product_.PackedSize(c_.filters, columns_) +
                               product_.PackedSize(c_.filters, chunk.column);
        const auto [begin, end] = WindowsOf(band, chunk);
        for (int64_t window = begin; window < end; window += kFoldRows) {
          const int64_t rows = std::min(kFoldRows, end - window);
          Multiply(y + window * y_pixel + group * c_.filters * item_size_, rows,
                   weights + panels * item_size_, chunk.columns, scratch);
          fold_({&c_.window, chunk.runs, adjacent_taps_ > across.kernel, scratch, PatchStride(),
                 window, rows, x, c_.groups * c_.channels, group * c_.channels, band.first_line,
                 band.end_line});
        }
      }
    }
    if (!epilogue_) return;
    epilogue_.Run(buffers, scratch, x, first_line * across.input, lines * across.input, 0,
                  c_.groups * c_.channels);
  }

  void Multiply(const std::byte* y, int64_t rows, const std::byte* panels, int64_t columns,
                std::byte* patches) const {
    const int64_t piece = EvenPieceLength(c_.filters, frozen::kProductDepth);
    for (int64_t k = 0; k < c_.filters; k += piece) {
      product_.multiply({.a = y + k * item_size_,
                         .a_row_stride = c_.groups * c_.filters,
                         .a_depth_stride = 1,
                         .b = panels + k * product_.lanes * item_size_,
                         .b_panel_stride = product_.PanelStride(c_.filters),
                         .b_depth_stride = product_.lanes,
                         .c = patches,
                         .c_row_stride = PatchStride(),
                         .rows = rows,
                         .columns = RoundUp(columns, product_.lanes),
                         .depth = std::min(piece, c_.filters - k),
                         .accumulate = k > 0});
    }
  }

  PrimitiveCall call_;
  Convolution c_;
  bool packed_;
  ProductFunctions product_;
  decltype(ImageFunctions::fold) fold_;
  int64_t item_size_;
  int64_t columns_;  // Of a patch.
  int64_t adjacent_taps_;
  std::vector<Chunk> chunks_;
  int64_t line_bytes_;
  int64_t most_lines_;
  int64_t most_images_;
  int64_t results_offset_;
  PixelEpilogue epilogue_;
};

}  // namespace

double FoldNanoseconds(const Convolution& c, int64_t item_size) {
  const auto bytes =
      static_cast<double>(RoundUp(c.taps() * c.channels, WidestLanes(item_size)) * item_size);
  const double patch =
      bytes * static_cast<double>(c.filters) / 2 / frozen::kConvolutionFlopsPerNanosecond +
      bytes * frozen::kCopiedByteNanoseconds +
      static_cast<double>(CeilDiv(c.taps(), AdjacentTaps(c))) * frozen::kRowCopyNanoseconds;
  return patch * static_cast<double>(c.groups * c.window[0].output * c.window[1].output);
}

std::unique_ptr<ImageConvolution> MakeFoldKernel(const PrimitiveCall& call, const Convolution& c,
                                                 bool packed,
                                                 std::span<const PrimitiveCall> epilogue) {
  return std::make_unique<FoldKernel>(call, c, packed, epilogue);
}

}  // namespace oarlock::cpu
