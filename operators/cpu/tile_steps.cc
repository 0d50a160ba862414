#include "operators/cpu/tile_steps.h"

#include <algorithm>
#include <unordered_map>

#include "framework/registry.h"
#include "operators/cpu/tile_program.h"

namespace oarlock::cpu {

std::vector<TileStep> PairSteps(std::span<const PrimitiveCall> calls) {
  std::unordered_map<int, int> reads;
  for (const PrimitiveCall& call : calls) {
    for (const Operand& input : call.inputs) ++reads[input.buffer];
  }
  std::vector<TileStep> steps;
  std::unordered_map<int, size_t> writers;
  size_t settled = 0;  // The steps before this one precede a write that may be in place.
  for (const PrimitiveCall& call : calls) {
    TileStep step{&call, {call.def->name, call.inputs.back().dtype, call.output.dtype}};
    for (const Operand& input : call.inputs) step.inputs.push_back(&input);
    for (size_t side = 0; call.inputs.size() == 2 && side < 2; ++side) {
      const Operand& link = call.inputs[side];
      const auto writer = writers.find(link.buffer);
      if (writer == writers.end() || reads[link.buffer] != 1) continue;
      TileStep& first = steps[writer->second];
      const auto is_temporary = [](const Operand* input) { return IsTemporary(*input); };
      const VectorForm pair{.name = first.form.name,
                            .input = link.dtype,
                            .output = link.dtype,
                            .then = call.def->name,
                            .then_on_right = side == 1};
      if (first.inputs.size() != 2 || first.call->output != link ||
          ActiveLibrary().find(pair) == nullptr ||
          (writer->second < settled &&
           !std::all_of(first.inputs.begin(), first.inputs.end(), is_temporary))) {
        continue;
      }
      step = {&call, pair, {first.inputs[0], first.inputs[1], &call.inputs[1 - side]}};
      first.call = nullptr;
      break;
    }
    if (IsTemporary(call.output)) {
      writers[call.output.buffer] = steps.size();
    } else {
      settled = steps.size();
    }
    steps.push_back(std::move(step));
  }
  std::erase_if(steps, [](const TileStep& step) { return step.call == nullptr; });
  return steps;
}

}  // namespace oarlock::cpu
