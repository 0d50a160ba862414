#include "executor/compiler/recompute/activations.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "executor/compiler/calls.h"
#include "operators/tensor/bits.h"

namespace oarlock {
namespace {

using ByOp = std::map<std::pair<int64_t, bool>, Activation>;

Activation& EntryOf(ByOp& activations, const Op* op, bool as_bits) {
  return activations.try_emplace({op->id, as_bits}, Activation{op, 0, as_bits}).first->second;
}

int64_t BytesOf(const Operand& operand) { return operand.size() * ItemSize(operand.dtype); }

// For each buffer that the block writes, who writes how much of it. The rows of a stack belong to
// the ops of the step.
using Writers = std::unordered_map<int, std::vector<Activation>>;

Writers WritersOf(const CallGraph& calls, const CallBlock& block, const Op* loop) {
  Writers writers;
  for (const Group& group : block.groups) {
    for (size_t i = 0; i < group.calls.size(); ++i) {
      const PrimitiveCall& call = group.calls[i];
      // A copy belongs to the op that made its original, unless it is a concat's.
      const auto from = writers.find(call.inputs[0].buffer);
      const Op* op = group.sources[i] != nullptr ? group.sources[i] : loop;
      if (call.def == &FindOp("copy") && from != writers.end() &&
          (op == loop || (op->role == Role::kForward && !op->def->Is(kJoin))))
        op = from->second.front().op;
      if (op != nullptr && call.def != nullptr)
        writers[call.output.buffer].push_back({op, BytesOf(call.output), IsPackBits(*call.def)});
    }
    if (group.loop == nullptr) continue;
    const Writers step = WritersOf(calls, group.loop->body, group.sources[0]);
    for (int i = 0; i < std::ssize(group.loop->outputs); ++i) {
      const Operand& output = group.loop->outputs[i];
      const auto row = step.find(group.loop->body.results[i]);
      const bool history = output.size() < output.buffer_size;  // See ShareHistories.
      if (i < group.loop->states || history || row == step.end()) {
        writers[output.buffer].push_back({group.sources[0], BytesOf(output)});
        continue;
      }
      for (const auto& [op, bytes, as_bits] : row->second)
        writers[output.buffer].push_back({op, bytes * group.loop->steps, as_bits});
    }
  }
  return writers;
}

// What forward writes, and another instruction reads for backward.
ByOp FindKept(const CallGraph& calls) {
  Writers writers = WritersOf(calls, calls.root, nullptr);
  std::unordered_map<int, const Group*> written_by;
  ByOp kept;
  for (const Group& group : calls.root.groups) {
    ForEachWrite(group, [&](int buffer) { written_by[buffer] = &group; });
    const auto note = [&](int buffer) {
      if (written_by[buffer] == &group) return;
      for (const auto& [op, bytes, as_bits] : std::exchange(writers[buffer], {})) {
        if (op->role == Role::kForward) EntryOf(kept, op, as_bits).bytes += bytes;
      }
    };
    for (size_t i = 0; i < group.sources.size(); ++i) {
      if (group.sources[i] == nullptr || group.sources[i]->role == Role::kForward) continue;
      if (group.loop != nullptr) {
        ForEachRead(group, note);
      } else {
        for (const Operand& input : group.calls[i].inputs) note(input.buffer);
      }
    }
  }
  return kept;
}

void FindRecomputed(const CallBlock& block, int64_t steps, ByOp& recomputed) {
  for (const Group& group : block.groups) {
    if (group.loop != nullptr)
      FindRecomputed(group.loop->body, steps * group.loop->steps, recomputed);
    for (size_t i = 0; i < group.calls.size(); ++i) {
      const PrimitiveCall& call = group.calls[i];
      const Op* op = group.sources[i];
      if (op == nullptr || !op->recomputed || call.def == nullptr || IsPackBits(*call.def) ||
          IsUnpackBits(*call.def))
        continue;
      int64_t& bytes = EntryOf(recomputed, op, false).bytes;
      bytes = std::max(bytes, steps * BytesOf(call.output));
    }
  }
}

std::vector<Activation> InOrder(const ByOp& activations) {
  std::vector<Activation> list;
  for (const auto& [key, activation] : activations) list.push_back(activation);
  return list;
}

}  // namespace

Activations ListActivations(const CallGraph& calls) {
  ByOp recomputed;
  FindRecomputed(calls.root, 1, recomputed);
  return {InOrder(FindKept(calls)), InOrder(recomputed)};
}

}  // namespace oarlock
