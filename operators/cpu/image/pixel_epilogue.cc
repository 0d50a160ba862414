#include "operators/cpu/image/pixel_epilogue.h"

#include <algorithm>

#include "framework/place.h"
#include "framework/program/scheduling_costs.h"
#include "operators/cpu/fused/tile_kernel.h"

namespace oarlock::cpu {

PixelEpilogue::PixelEpilogue(const PrimitiveCall& producer, std::span<const PrimitiveCall> calls,
                             int64_t channels, int64_t stride, Kernel::Needs& needs)
    : calls_(calls.begin(), calls.end()),
      source_(producer.output().buffer),
      scratch_offset_(RoundUp(needs.scratch_bytes, kAlignment)) {
  const int64_t all_channels = producer.output().shape().back();
  for (const Operand& input : producer.inputs) producer_inputs_.push_back(input.buffer);
  program_ = CompileTiles(
      calls, TileShape{producer.output().size() / all_channels, channels, source_, stride});
  needs.scratch_bytes = scratch_offset_ + program_.scratch_bytes;
  needs.nanoseconds +=
      program_.nanoseconds * static_cast<double>(all_channels) / static_cast<double>(channels);
  needs.flops += program_.flops;
  needs.code_bytes = program_.code_bytes;
  needs.uses_threads = needs.nanoseconds >= scheduling::kWorthSplittingNanoseconds;
}

bool PixelEpilogue::CanOverwrite(int read, int written) const {
  return std::ranges::count(producer_inputs_, read) == 0 &&
         cpu::CanOverwrite(calls_, read, written);
}

}  // namespace oarlock::cpu
