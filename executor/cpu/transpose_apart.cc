// Gives each large transposed operand of elementwise work a copy of its own, which
// cpu/fused/transpose_kernel.h makes several times as fast as a tile program would read it:
//
//   y = add(x, z with swapped strides)     =>      t = copy(z with swapped strides)
//                                                  y = add(x, t)
//
// A loop's step is left alone, since its threads could not share such a copy by rows.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "executor/cpu/passes.h"
#include "operators/cpu/fused/transpose_kernel.h"

namespace oarlock {
namespace {

struct Transposition {
  Operand from;
  Operand to;
  const Op* source;
};

// Sharing a copy between the forward and the backward pass would keep it alive in between.
bool AreInOnePass(const Op* a, const Op* b) {
  return a != nullptr && b != nullptr && a->role == b->role && a->recomputed == b->recomputed;
}

// The operand without the axes along which it is broadcast.
Operand DistinctElements(Operand x) {
  for (int axis = 0; axis < x.layout.rank(); ++axis) {
    if (x.layout.strides[axis] == 0) x.layout.shape[axis] = 1;
  }
  return x;
}

void TransposeIn(CallGraph& calls, CallBlock& block) {
  std::unordered_map<int, std::vector<Transposition>> made;
  const auto dense_form = [&](const Operand& from, const Op* source) {
    std::vector<Transposition>& known = made[from.buffer];
    const auto found = std::ranges::find_if(known, [&](const Transposition& old) {
      return old.from == from && AreInOnePass(old.source, source);
    });
    if (found != known.end()) return found->to;
    const Operand to = calls.Add({from.dtype, from.shape()}, calls.buffers[from.buffer].var);
    block.groups.push_back({.calls = {{&*ops::kCopy, {}, {from}, {to}, false, calls.target.isa}},
                            .sources = {source}});
    return known.emplace_back(Transposition{from, to, source}).to;
  };
  for (Group& group : std::exchange(block.groups, {})) {
    if (group.kind == Group::Kind::kBranch) {
      for (CallBlock& inner : group.blocks()) TransposeIn(calls, inner);
    }
    if (group.kind == Group::Kind::kSingle && group.calls[0].def->elementwise &&
        group.calls[0].def != ops::kCopy) {
      for (Operand& input : group.calls[0].inputs) {
        if (!cpu::IsTransposed(input) || !cpu::IsTransposed(DistinctElements(input))) continue;
        const Shape shape = input.shape();
        input = dense_form(DistinctElements(input), group.sources[0]);
        input.layout = input.layout.BroadcastTo(shape);
      }
    }
    block.groups.push_back(std::move(group));
  }
}

}  // namespace

void TransposeApart(CallGraph& calls) { TransposeIn(calls, calls.root); }

}  // namespace oarlock
