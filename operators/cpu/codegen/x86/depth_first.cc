#include "operators/cpu/codegen/x86/depth_first.h"

#include <algorithm>
#include <span>

namespace oarlock::cpu::x86 {
namespace {

// The values of a shorter run mostly fit in the registers.
constexpr int64_t kShortestReorderedRun = 256;

// Chains of multiply-adds already take turns, to hide their latency. Only the frame is read
// after it is written within a step.
bool CanMove(const LaneInstruction& in) {
  using enum LaneOp;
  if (in.AccessesMemory()) return in.pointer != LaneProgram::kFrame;
  return !in.flushes && in.op != kMulAdd && in.op != kNegMulAdd && in.op != kGet &&
         in.op != kGuard && in.op != kCall;
}

// A result may lie over an operand of the same layout, as a stack does over a sequence. So a store
// must stay behind the loads of the same part of any row.
bool MayOverwrite(const LaneProgram& program, const LaneInstruction& store,
                  const LaneInstruction& load) {
  if (!load.AccessesMemory() || load.op == LaneOp::kStore) return false;
  const auto moves = [&](const LaneInstruction& in) {
    return program.pointers[in.pointer] == PointerKind::kMoving;
  };
  if (load.pointer != store.pointer && !(moves(load) && moves(store))) return false;
  const auto end = [](const LaneInstruction& in) {
    return in.immediate + in.count * in.element_bytes();
  };
  const bool is_indexed = load.inputs[0] != kNoValue;
  return is_indexed || (load.immediate < end(store) && store.immediate < end(load));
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
      const LaneInstruction& in = program.instructions[value];
      if (in.op == LaneOp::kStore) {
        for (const int other : run) {
          if (other == value) break;
          if (waiting[other] && MayOverwrite(program, in, program.instructions[other]))
            Demand(program, other, waiting, order);
        }
      }
      if (std::ssize(run) < kShortestReorderedRun || in.HasEffect())
        Demand(program, value, waiting, order);
    }
    for (const int value : run) Demand(program, value, waiting, order);
  }
  return order;
}

}  // namespace oarlock::cpu::x86
