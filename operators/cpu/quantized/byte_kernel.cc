#include "operators/cpu/quantized/byte_kernel.h"

#include <algorithm>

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

}  // namespace

bool IsTunedByteConvolution(const PrimitiveCall& call) {
  return IsByteConvolution(call.def) && call.inputs[0].size() > 0 && AllDense(call);
}

std::unique_ptr<Kernel> MakeByteKernel(const PrimitiveCall& call,
                                       std::span<const PrimitiveCall> epilogue) {
  if (!IsTunedByteConvolution(call)) return nullptr;
  return std::make_unique<ByteKernel>(
      call, ByteConvolution(call.inputs[0].shape(), call.inputs[1].shape(), call.attrs), epilogue);
}

}  // namespace oarlock::cpu
