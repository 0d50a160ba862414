#include "operators/cpu/image/depthwise_kernel.h"

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"

namespace oarlock::cpu {
namespace {

class DepthwiseKernel final : public ImageConvolution {
 public:
  DepthwiseKernel(PrimitiveCall call, const Convolution& c, DepthwiseFunction slide,
                  std::span<const PrimitiveCall> epilogue)
      : call_(std::move(call)),
        c_(c),
        slide_(slide),
        pixel_bytes_(c.groups * ItemSize(call_.output().dtype)),
        strip_(c.window[1].output) {
    needs_.flops = c.Flops();
    needs_.nanoseconds = needs_.flops / frozen::kDepthwiseFlopsPerNanosecond;
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
    if (epilogue.empty()) return;
    strip_ = RoundUp(CeilDiv(kEpilogueStripBytes, pixel_bytes_), kDepthwiseRun);
    needs_.scratch_bytes = strip_ * pixel_bytes_;
    epilogue_ = PixelEpilogue(call_, epilogue, c.groups, c.groups, needs_);
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    ParallelRanges(context, needs_.nanoseconds, c_.images * c_.window[0].output,
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (int64_t line = begin; line < end; ++line) RunLine(buffers, line, scratch);
                   });
  }

  bool CanOverwrite(int read, int written) const override {
    return epilogue_.CanOverwrite(read, written);
  }

  // The packed layout is [taps, channels].
  std::string format() const override { return "depthwise"; }
  int64_t packed_size() const override { return c_.taps() * c_.groups; }
  void PackAhead(const std::byte* weights, std::byte* packed) const override {
    const Shape shape = {c_.taps(), c_.groups};
    CopyStrided(call_.output().dtype, weights, {shape, {1, c_.taps()}}, packed,
                Layout::Dense(shape));
  }

 private:
  // Computes one line of the output. `line` counts over all images of the batch.
  void RunLine(const Buffers& buffers, int64_t line, std::byte* scratch) const {
    const auto& [down, across] = c_.window;
    const auto [first, rows, skipped] = CoveredRows(down, line);
    const int64_t source = first * across.input;
    for (int64_t x = 0; x < across.output; x += strip_) {
      const int64_t pixel = line * across.output + x;
      const int64_t pixels = std::min(strip_, across.output - x);
      slide_({FirstByte(buffers, call_.inputs[0]) + source * pixel_bytes_,
              buffers[call_.inputs[1].buffer] + skipped * across.kernel * pixel_bytes_,
              epilogue_ ? scratch : FirstByte(buffers, call_.output()) + pixel * pixel_bytes_, rows,
              across.input, c_.groups, across.Source(x, 0), pixels});
      if (epilogue_) epilogue_.Run(buffers, scratch, scratch, pixel, pixels, 0, c_.groups);
    }
  }

  PrimitiveCall call_;
  Convolution c_;
  DepthwiseFunction slide_;
  int64_t pixel_bytes_;
  int64_t strip_;  // The number of pixels processed at a time.
  PixelEpilogue epilogue_;
};

}  // namespace

CoveredRows::CoveredRows(const WindowAxis& down, int64_t line) {
  const int64_t top = down.Source(line % down.output, 0);
  const int64_t inside = std::clamp<int64_t>(top, 0, down.input);
  first = line / down.output * down.input + inside;
  count = std::clamp(top + down.kernel, inside, down.input) - inside;
  skipped = count > 0 ? inside - top : 0;
}

std::unique_ptr<ImageConvolution> MakeDepthwiseKernel(const PrimitiveCall& call,
                                                      const Convolution& c,
                                                      std::span<const PrimitiveCall> epilogue) {
  const auto& [down, across] = c.window;
  if (c.unknown != Convolution::kOutput || c.channels != 1 || c.filters != 1 || c.groups == 1 ||
      down.dilation != 1 || across.dilation != 1) {
    return nullptr;
  }
  const DepthwiseFunction slide =
      ImageFunctionsFor(call.isa, call.output().dtype).find_depthwise(across.kernel, across.stride);
  return slide != nullptr ? std::make_unique<DepthwiseKernel>(call, c, slide, epilogue) : nullptr;
}

}  // namespace oarlock::cpu
