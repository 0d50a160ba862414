#include "operators/cpu/image/image_convolution.h"

#include "framework/place.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/fused/tile_kernel.h"

namespace oarlock::cpu {

PixelEpilogue::PixelEpilogue(std::span<const PrimitiveCall> calls, const Operand& output,
                             int64_t channels, int64_t stride, Kernel::Needs& needs)
    : calls_(calls.begin(), calls.end()),
      program_(CompileTiles(calls, TileShape{output.size() / output.shape().back(), channels,
                                             output.buffer, stride})),
      source_(output.buffer),
      scratch_offset_(RoundUp(needs.scratch_bytes, kAlignment)) {
  needs.scratch_bytes = scratch_offset_ + program_.scratch_bytes;
  needs.nanoseconds += program_.nanoseconds * static_cast<double>(output.shape().back()) /
                       static_cast<double>(channels);
  needs.flops += program_.flops;
  needs.code_bytes = program_.code_bytes;
  needs.uses_threads = needs.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
}

bool PixelEpilogue::CanOverwrite(int read, int written) const {
  return cpu::CanOverwrite(calls_, read, written);
}

}  // namespace oarlock::cpu
