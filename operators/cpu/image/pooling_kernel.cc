#include "operators/cpu/image/pooling_kernel.h"

#include <cstring>
#include <limits>

#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/image/pixel_epilogue.h"
#include "operators/cpu/operands.h"
#include "operators/cpu/simd/image_library.h"

namespace oarlock::cpu {
namespace {

// A row of windows is one call of the vector code, so a 1-D image is treated as a row, unless that
// would be too long for the cache.
Window MaximaWindow(const PrimitiveCall& call) {
  const Operand& x = call.inputs[0];
  const Window window = PoolWindow(x.shape(), call.attrs);
  return x.shape().Count(1, 4) * ItemSize(x.dtype) <= kL2Bytes ? AsRow(window) : AsColumn(window);
}

// With an epilogue, the lines of the output that are being worked on are in scratch.
class MaximaKernel final : public Kernel {
 public:
  MaximaKernel(PrimitiveCall call, std::span<const PrimitiveCall> epilogue)
      : call_(std::move(call)),
        window_(MaximaWindow(call_)),
        spread_(call_.def == ops::kSpreadMaxima),
        channels_(Pooled().shape()[3]),
        line_(window_[1].input * channels_ * ItemSize(call_.inputs[0].dtype)),
        pooled_line_(window_[1].output * channels_ * ItemSize(Pooled().dtype)),
        maxima_(ImageFunctionsFor(call_.isa, call_.inputs[0].dtype).maxima) {
    needs_.flops = static_cast<double>(Pooled().size() * window_[0].kernel * window_[1].kernel);
    needs_.nanoseconds = frozen::kPoolingTapNanoseconds * needs_.flops * (spread_ ? 2 : 1);
    needs_.uses_threads = needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
    if (epilogue.empty()) return;
    needs_.scratch_bytes = pooled_line_;
    for (int64_t row = 0; spread_ && row < window_[0].output; ++row) {
      needs_.scratch_bytes =
          std::max(needs_.scratch_bytes, (Reached(row + 1) - Finished(row)) * line_);
    }
    epilogue_ = PixelEpilogue(call_, epilogue, channels_, channels_, needs_);
  }

  // Windows overlap, so to avoid races in the gradient each task takes whole images.
  void Run(const Buffers& buffers, KernelContext& context) const override {
    const int64_t rows = window_[0].output;
    const int64_t grain = spread_ ? rows : 1;
    ParallelRanges(context, needs_.nanoseconds, Pooled().shape()[0] * rows / grain,
                   [&](int64_t begin, int64_t end, std::byte* scratch) {
                     for (int64_t row = begin * grain; row < end * grain; ++row)
                       spread_ ? Spread(buffers, row, scratch) : Pick(buffers, row, scratch);
                   });
  }

  bool CanOverwrite(int read, int written) const override {
    return epilogue_.CanOverwrite(read, written);
  }

 private:
  const Operand& Pooled() const { return spread_ ? call_.inputs[1] : call_.output(); }

  // How many lines of the image the first `rows` rows of windows reach. All rows reach all lines.
  int64_t Reached(int64_t rows) const {
    const WindowAxis& down = window_[0];
    if (rows == 0 || rows == down.output) return rows == 0 ? 0 : down.input;
    return std::clamp<int64_t>(down.Source(rows - 1, down.kernel - 1) + 1, 0, down.input);
  }
  // How many of those no later row reaches.
  int64_t Finished(int64_t rows) const {
    const WindowAxis& down = window_[0];
    return rows == down.output ? down.input
                               : std::clamp<int64_t>(down.Source(rows, 0), 0, Reached(rows));
  }

  // `index` counts the rows of windows in all images.
  MaximaRow RowAt(const Buffers& buffers, int64_t index) const {
    const WindowAxis& down = window_[0];
    return {&window_, index % down.output, channels_,
            FirstByte(buffers, call_.inputs[0]) + index / down.output * down.input * line_};
  }

  void Pick(const Buffers& buffers, int64_t index, std::byte* scratch) const {
    MaximaRow row = RowAt(buffers, index);
    row.pooled = epilogue_ ? scratch : FirstByte(buffers, Pooled()) + index * pooled_line_;
    if (const Operand& values = call_.inputs[1]; values != call_.inputs[0]) {
      row.value_size = ItemSize(values.dtype);
      row.values = FirstByte(buffers, values) +
                   index / window_[0].output * values.shape().Count(1, 4) * row.value_size;
    }
    maxima_(row);
    const int64_t width = window_[1].output;
    if (epilogue_) epilogue_.Run(buffers, scratch, scratch, index * width, width, 0, channels_);
  }

  // Each line is cleared just before it is first added to.
  void Spread(const Buffers& buffers, int64_t index, std::byte* scratch) const {
    MaximaRow row = RowAt(buffers, index);
    row.pooled = FirstByte(buffers, Pooled()) + index * pooled_line_;
    row.first_line = Finished(row.row);
    const int64_t first = index / window_[0].output * window_[0].input + row.first_line;
    row.spread = epilogue_ ? scratch : FirstByte(buffers, call_.output()) + first * line_;
    const int64_t begun = Reached(row.row) - row.first_line;
    const int64_t open = Reached(row.row + 1) - row.first_line;
    std::memset(row.spread + begun * line_, 0, (open - begun) * line_);
    maxima_(row);
    if (!epilogue_) return;
    const int64_t lines = Finished(row.row + 1) - row.first_line;
    const int64_t width = window_[1].input;
    epilogue_.Run(buffers, scratch, scratch, first * width, lines * width, 0, channels_);
    std::memmove(scratch, scratch + lines * line_, (open - lines) * line_);
  }

  PrimitiveCall call_;
  Window window_;
  bool spread_;
  int64_t channels_;
  int64_t line_;  // In bytes, as is the next.
  int64_t pooled_line_;
  decltype(ImageFunctions::maxima) maxima_;
  PixelEpilogue epilogue_;
};

}  // namespace

bool IsTunedPooling(const PrimitiveCall& call) {
  if (call.def != ops::kPickMaxima && call.def != ops::kSpreadMaxima) return false;
  // The vector code keeps offsets within an image in lanes as wide as a float.
  return AllDense(call) && call.inputs[1].size() > 0 && call.output().size() > 0 &&
         call.inputs[0].shape().Count(1, 4) <= std::numeric_limits<int32_t>::max();
}

std::unique_ptr<Kernel> MakeMaximaKernel(const PrimitiveCall& call,
                                         std::span<const PrimitiveCall> epilogue) {
  return IsTunedPooling(call) ? std::make_unique<MaximaKernel>(call, epilogue) : nullptr;
}

}  // namespace oarlock::cpu
