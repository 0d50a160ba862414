#include "executor/compiler/recompute/activations.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "executor/compiler/ir/calls.h"
#include "framework/program/handles.h"
#include "operators/tensor/bits.h"

namespace oarlock {
namespace {

using ByOp = std::map<std::pair<int64_t, bool>, Activation>;

Activation& EntryOf(ByOp& activations, const Op* op, bool as_bits) {
  return activations.try_emplace({op->id, as_bits}, Activation{op, 0, as_bits}).first->second;
}

bool IsStaticRnn(const Group& group) { return group.kind == Group::Kind::kLoop; }

int64_t BytesOf(const Operand& operand) { return operand.size() * ItemSize(operand.dtype); }

// For each buffer that a block writes: the ops that write it, and how many bytes each writes. The
// rows of a stack are attributed to the ops of the step.
using Writers = std::unordered_map<int, std::vector<Activation>>;

Writers WritersOf(const CallGraph& calls, const CallBlock& block, const Op* loop) {
  Writers writers;
  for (const Group& group : block.groups) {
    for (size_t i = 0; i < group.calls.size(); ++i) {
      const PrimitiveCall& call = group.calls[i];
      // A copy belongs to the op that made its original, unless it is a concat's.
      const auto from = writers.find(call.inputs[0].buffer);
      const Op* op = group.sources[i] != nullptr ? group.sources[i] : loop;
      if (call.def == ops::kCopy && from != writers.end() &&
          (op == loop || (op->role == Role::kForward && op->def != ops::kConcat)))
        op = from->second.front().op;
      if (op == nullptr || call.def == nullptr) continue;
      for (const Operand& output : call.outputs)
        writers[output.buffer].push_back({op, BytesOf(output), IsPackBits(*call.def)});
    }
    if (group.nested == nullptr) continue;
    if (!IsStaticRnn(group)) {
      for (const Operand& output : group.nested->outputs)
        writers[output.buffer].push_back({group.sources[0], BytesOf(output)});
      continue;
    }
    const Writers step = WritersOf(calls, group.nested->body(), group.sources[0]);
    for (int i = 0; i < std::ssize(group.nested->outputs); ++i) {
      const Operand& output = group.nested->outputs[i];
      const auto row = step.find(group.nested->body().results[i]);
      const bool history = output.size() < output.buffer_size;  // See ShareHistories.
      if (i < group.nested->states || history || row == step.end()) {
        writers[output.buffer].push_back({group.sources[0], BytesOf(output)});
        continue;
      }
      for (const auto& [op, bytes, as_bits] : row->second)
        writers[output.buffer].push_back({op, bytes * group.nested->steps, as_bits});
    }
  }
  return writers;
}

// Finds the buffers that a forward op writes and that a backward or update op in another
// instruction reads.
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
      if (group.nested != nullptr) {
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
    for (const CallBlock& inner : group.blocks())
      FindRecomputed(inner, steps * (IsStaticRnn(group) ? group.nested->steps : 1), recomputed);
    for (size_t i = 0; i < group.calls.size(); ++i) {
      const PrimitiveCall& call = group.calls[i];
      const Op* op = group.sources[i];
      if (op == nullptr || !op->recomputed || call.def == nullptr || IsPackBits(*call.def) ||
          IsUnpackBits(*call.def))
        continue;
      int64_t& bytes = EntryOf(recomputed, op, false).bytes;
      bytes = std::max(bytes, steps * BytesOf(call.output()));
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
  const auto is_forward = [](const Group& group) {
    return std::ranges::all_of(
        group.sources, [](const Op* op) { return op == nullptr || op->role == Role::kForward; });
  };
  if (std::ranges::all_of(calls.root.groups, is_forward)) return {};
  ByOp recomputed;
  FindRecomputed(calls.root, 1, recomputed);
  return {InOrder(FindKept(calls)), InOrder(recomputed)};
}

}  // namespace oarlock
