#include "operators/cpu/image/pooling_kernel.h"

#include <cstring>

#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"

namespace oarlock::cpu {
namespace {

class MaximaKernel final : public Kernel {
 public:
  MaximaKernel(PrimitiveCall call, const Window& window, bool spread)
      : call_(std::move(call)),
        window_(window),
        spread_(spread),
        maxima_(ImageFunctionsFor(call_.isa, call_.output().dtype).maxima) {
    needs_.flops = static_cast<double>(Pooled().size() * window[0].kernel * window[1].kernel);
    needs_.nanoseconds = frozen::kPoolingTapNanoseconds * needs_.flops * (spread ? 2 : 1);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
  }

  // Windows overlap, so to avoid races in the gradient (`spread_`) each task takes whole images.
  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t rows = window_[0].output;
    const int64_t grain = spread_ ? rows : 1;
    ParallelRanges(context, needs_.nanoseconds, Pooled().shape()[0] * rows / grain,
                   [&](int64_t begin, int64_t end, std::byte*) {
                     for (int64_t row = begin * grain; row < end * grain; ++row)
                       RunRow(buffers, row / rows, row % rows);
                   });
  }

 private:
  const Operand& Pooled() const { return spread_ ? call_.inputs[1] : call_.output(); }

  void RunRow(const Buffers& buffers, int64_t image, int64_t row) const {
    const auto& [down, across] = window_;
    const int64_t channels = Pooled().shape()[3];
    const int64_t pixel = channels * ItemSize(Pooled().dtype);
    const int64_t line = across.input * pixel;
    std::byte* spread = nullptr;
    if (spread_) {
      // Each line is cleared just before it is first added to.
      const auto reached = [&](int64_t done) {
        if (done == 0 || done == down.output) return done == 0 ? 0 : down.input;
        return std::clamp<int64_t>(down.Source(done - 1, down.kernel), 0, down.input);
      };
      spread = FirstByte(buffers, call_.output()) + image * down.input * line;
      std::memset(spread + reached(row) * line, 0, (reached(row + 1) - reached(row)) * line);
    }
    maxima_({&window_, row, channels,
             FirstByte(buffers, call_.inputs[0]) + image * down.input * line,
             FirstByte(buffers, Pooled()) + (image * down.output + row) * across.output * pixel,
             spread});
  }

  PrimitiveCall call_;
  Window window_;
  bool spread_;
  decltype(ImageFunctions::maxima) maxima_;
};

}  // namespace

std::unique_ptr<Kernel> MakeMaximaKernel(const PrimitiveCall& call, const Window& window,
                                         bool spread) {
  const bool tuned = AllDense(call) && window[0].dilation == 1 && window[1].dilation == 1 &&
                     (spread || call.inputs[0] == call.inputs[1]);
  return tuned ? std::make_unique<MaximaKernel>(call, window, spread) : nullptr;
}

}  // namespace oarlock::cpu
