#include "operators/cpu/codegen/x86/depth_first.h"

#include <algorithm>
#include <span>

namespace oarlock::cpu::x86 {
namespace {

// The values of a shorter run mostly fit in the registers.
constexpr int64_t kShortestReorderedRun = 256;

// Chains of multiply-adds already take turns, to hide their latency. Only the frame is both read
// and written within a step.
bool CanMove(const LaneInstruction& in) {
  using enum LaneOp;
  if (in.AccessesMemory()) return in.pointer != LaneProgram::kFrame;
  return !in.flushes && in.op != kMulAdd && in.op != kNegMulAdd && in.op != kGet &&
         in.op != kGuard && in.op != kCall;
}

// Appends the value after those of its inputs that are still `waiting`.
void Demand(const LaneProgram& program, int root, std::vector<bool>& waiting,
            std::vector<int>& order) {
  for (std::vector<int> path = {root}; waiting[root];) {
    const auto& inputs = program.instructions[path.back()].inputs;
    const auto* const next = std::ranges::find_if(
        inputs, [&](int input) { return input != kNoValue && waiting[input]; });
    if (next != inputs.end()) {
      path.push_back(*next);
      continue;
    }
    waiting[order.emplace_back(path.back())] = false;
    path.pop_back();
  }
}

}  // namespace

std::vector<int> DepthFirst(const LaneProgram& program, const std::vector<int>& block) {
  const auto can_move = [&](int value) { return CanMove(program.instructions[value]); };
  std::vector<int> order;
  std::vector<bool> waiting(program.instructions.size());
  for (auto begin = block.begin(), end = begin; begin != block.end(); begin = end) {
    end = std::max(std::find_if_not(begin, block.end(), can_move), begin + 1);
    const std::span run(begin, end);
    for (const int value : run) waiting[value] = true;
    for (const int value : run) {
      if (std::ssize(run) < kShortestReorderedRun || program.instructions[value].HasEffect())
        Demand(program, value, waiting, order);
    }
    for (const int value : run) Demand(program, value, waiting, order);
  }
  return order;
}

}  // namespace oarlock::cpu::x86
