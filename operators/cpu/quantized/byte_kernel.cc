#include "operators/cpu/quantized/byte_kernel.h"

#include <algorithm>

#include "operators/cpu/image/depthwise_kernel.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/quantized/blocked_kernel.h"
#include "operators/cpu/quantized/narrow_library.h"

namespace oarlock::cpu {
namespace {

// Measured on Zen 4 with VNNI. They only decide how many threads work.
constexpr double kByteFlopsPerNanosecond = 350;
constexpr double kDepthwiseByteFlopsPerNanosecond = 60;
constexpr double kWeightBytesPerNanosecond = 20;
// The weights of a block's columns, and the patches that they are multiplied by, stay in L2.
constexpr int64_t kPanelBytes = kL2Bytes / 2;
constexpr int64_t kPatchBytes = kL2Bytes / 2;
constexpr int64_t kWidestByteBlock = 256;
// A block of the result and its patches stay in L1.
constexpr int64_t kByteBlockBytes = 20 << 10;

class ByteKernel final : public BlockedKernel {
 public:
  ByteKernel(const PrimitiveCall& call, const ByteConvolution& c,
             std::span<const PrimitiveCall> epilogue)
      : BlockedKernel(call, c.groups),
        c_(c),
        functions_(NarrowFunctionsFor(call.isa)),
        patch_stride_(RoundUp(c.taps() * c.channels, kAlignment) + kPatchSlack),
        panel_words_(BytePanel::Rows(c.words) * BytePanel::kColumns) {
    const int64_t depth = c.taps() * (c.depthwise ? 1 : c.channels);
    needs_.flops = 2.0 * static_cast<double>(call.output().size()) * static_cast<double>(depth);
    needs_.nanoseconds = std::max(
        needs_.flops / (c.depthwise ? kDepthwiseByteFlopsPerNanosecond : kByteFlopsPerNanosecond),
        static_cast<double>(call.inputs[1].size()) * 4 / kWeightBytesPerNanosecond);
    splits_columns_ &= !c.depthwise;

    const int64_t all = c.panels * BytePanel::kColumns;
    const int64_t fitting =
        std::max(kPanelBytes / depth / kTileColumns * kTileColumns, kTileColumns);
    const int64_t width = std::min({all, fitting, kWidestByteBlock});
    const auto whole_tiles = [](int64_t rows) {
      return std::max<int64_t>(rows / kTileRows, 1) * kTileRows;
    };
    block_rows_ = whole_tiles(kByteBlockBytes / (4 * width + (width == all ? patch_stride_ : 0)));
    // Weights that do not stay in L2 are read once for as many patches as do.
    patch_rows_ =
        all * depth <= kPanelBytes ? block_rows_ : whole_tiles(kPatchBytes / patch_stride_);
    patch_rows_ = std::min(patch_rows_, rows_);
    const int64_t widened_bytes = c.depthwise ? 0 : 2 * block_rows_ * patch_stride_;
    widened_ =
        Prepare(epilogue, block_rows_, width, widened_bytes + patch_rows_ * (patch_stride_ + 4));
    patches_ = widened_ + widened_bytes;
  }

 private:
  void RunRectangle(const Buffers& buffers, std::byte* scratch, int64_t group, Range rows,
                    Range columns) const override {
    const Operand& x = call_.inputs[0];
    const uint8_t flip = x.dtype == DType::kInt8 ? 0x80 : 0;
    auto* const patches = reinterpret_cast<uint8_t*>(scratch + patches_);
    PatchBlock copy = {.convolution = &c_,
                       .x = buffers.Get<uint8_t>(x) + group * c_.channels,
                       .x_end = buffers.Get<uint8_t>(x) + x.size(),
                       .flip = flip,
                       .zero = static_cast<uint8_t>(*buffers.Get<uint8_t>(call_.inputs[2]) ^ flip),
                       .patches = patches,
                       .patch_stride = patch_stride_};
    if (!c_.centered && !c_.depthwise)
      copy.sums = reinterpret_cast<int32_t*>(patches + patch_rows_ * patch_stride_);
    const int32_t* const panels =
        buffers.Get<int32_t>(call_.inputs[1]) + group * c_.panels * panel_words_;
    const auto multiply = c_.depthwise ? functions_.multiply_depthwise : functions_.multiply_bytes;

    const int64_t band = EvenPieceLength(rows.size(), patch_rows_);
    for (int64_t top = rows.begin; top < rows.end; top += band) {
      copy.first_pixel = top;
      copy.pixels = std::min(band, rows.end - top);
      functions_.copy_patches(copy);
      for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
        const Range across = {column, std::min(column + block_columns_, columns.end)};
        for (int64_t row = 0; row < copy.pixels; row += block_rows_) {
          const int64_t count = std::min(block_rows_, copy.pixels - row);
          multiply({.patches = patches + row * patch_stride_ + (c_.depthwise ? column : 0),
                    .patch_stride = patch_stride_,
                    .sums = copy.sums != nullptr ? copy.sums + row : nullptr,
                    .zero = copy.zero,
                    .panels = panels + column / BytePanel::kColumns * panel_words_,
                    .words = c_.words,
                    .c = reinterpret_cast<int32_t*>(scratch),
                    .c_stride = block_columns_,
                    .rows = count,
                    .columns = RoundUp(across.size(), BytePanel::kColumns),
                    .channels = c_.channels,
                    .widened = reinterpret_cast<uint8_t*>(scratch + widened_)});
          Finish(buffers, scratch, group, {top + row, top + row + count}, across);
        }
      }
    }
  }

  ByteConvolution c_;
  NarrowFunctions functions_;
  int64_t patch_stride_;
  int64_t panel_words_;
  int64_t block_rows_;
  int64_t patch_rows_;
  int64_t widened_;  // Offsets in scratch. The sums of the patches follow them.
  int64_t patches_;
};

// A depthwise convolution that needs no patches.
class SlidingByteKernel final : public BlockedKernel {
 public:
  SlidingByteKernel(const PrimitiveCall& call, const ByteConvolution& c, ByteLineFunction slide,
                    std::span<const PrimitiveCall> epilogue)
      : BlockedKernel(call, 1), c_(c), slide_(slide) {
    needs_.flops = 2.0 * static_cast<double>(call.output().size()) * static_cast<double>(c.taps());
    needs_.nanoseconds = needs_.flops / kDepthwiseByteFlopsPerNanosecond;
    splits_columns_ = false;
    const int64_t width = std::min(c.channels, kWidestByteBlock);
    strip_ = RoundUp(kByteBlockBytes / 2 / (4 * width), kDepthwiseRun);
    Prepare(epilogue, strip_, width, 0);
  }

 private:
  void RunRectangle(const Buffers& buffers, std::byte* scratch, int64_t, Range pixels,
                    Range) const override {
    constexpr int64_t kColumns = BytePanel::kColumns;
    const auto& [down, across] = c_.window;
    const uint8_t flip = call_.inputs[0].dtype == DType::kInt8 ? 0x80 : 0;
    const auto zero = static_cast<uint8_t>(*buffers.Get<uint8_t>(call_.inputs[2]) ^ flip);
    const int64_t panel_words = BytePanel::Rows(c_.words) * kColumns;
    for (int64_t pixel = pixels.begin, count = 0; pixel < pixels.end; pixel += count) {
      const int64_t line = pixel / across.output;
      const int64_t x = pixel % across.output;
      count = std::min({strip_, across.output - x, pixels.end - pixel});
      const CoveredRows covered(down, line);
      for (int64_t column = 0; column < columns_; column += block_columns_) {
        const Range channels = {column, std::min(column + block_columns_, columns_)};
        const int32_t* const weights =
            buffers.Get<int32_t>(call_.inputs[1]) + column / kColumns * panel_words +
            (BytePanel::kWeights + covered.skipped * across.kernel) * kColumns;
        slide_({{FirstByte(buffers, call_.inputs[0]) + covered.first * across.input * columns_ +
                     column,
                 reinterpret_cast<const std::byte*>(weights), scratch, covered.count, across.input,
                 channels.size(), across.Source(x, 0), count},
                columns_,
                block_columns_,
                panel_words,
                flip,
                zero});
        Finish(buffers, scratch, 0, {pixel, pixel + count}, channels);
      }
    }
  }

  ByteConvolution c_;
  ByteLineFunction slide_;
  int64_t strip_;  // The number of pixels in a block.
};

}  // namespace

bool IsTunedByteConvolution(const PrimitiveCall& call) {
  return IsByteConvolution(call.def) && call.inputs[0].size() > 0 && AllDense(call);
}

std::unique_ptr<Kernel> MakeByteKernel(const PrimitiveCall& call,
                                       std::span<const PrimitiveCall> epilogue) {
  if (!IsTunedByteConvolution(call)) return nullptr;
  const ByteConvolution c(call.inputs[0].shape(), call.inputs[1].shape(), call.attrs);
  const ByteLineFunction slide = NarrowFunctionsFor(call.isa).find_depthwise(c.window);
  if (c.depthwise && slide != nullptr)
    return std::make_unique<SlidingByteKernel>(call, c, slide, epilogue);
  return std::make_unique<ByteKernel>(call, c, epilogue);
}

}  // namespace oarlock::cpu
