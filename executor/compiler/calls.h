// The compiler's last form: calls of primitives on buffers, in groups that each become one kernel.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "framework/kernel.h"
#include "framework/program.h"

namespace oarlock {

// Each element of a buffer is written once in a run of its block. Only a concat has several
// writers.
struct Buffer {
  TensorType type;
  const Var* var = nullptr;  // To name it by.
  Tensor constant = {};
};

struct LoopCall;

struct Group {
  enum class Kind : uint8_t {
    kSingle,   // One call, with its operator's own kernel.
    kTiles,    // A tile program.
    kProduct,  // A matrix product or a packed convolution, and its epilogue.
    kPack,     // One call without an operator, which packs a product's right operand.
    kLoop,
    kScalarLoop,  // A loop that becomes one kernel, with its body.
  };

  Kind kind = Kind::kSingle;
  std::vector<PrimitiveCall> calls;
  std::vector<const Op*> sources;  // Of each call, or of the loop. Null for what the planner adds.
  Ints row_choices;                // For kTiles.
  bool packed = false;             // For kProduct.
  std::unique_ptr<LoopCall> loop;
};

// Each result is a whole buffer that the block writes. Only a state and a stack may share one.
struct CallBlock {
  std::vector<Group> groups;
  std::vector<int> params;
  std::vector<int> results;
};

// Of a loop whose steps are segments of a loop that the user wrote; see recompute/segments.h.
struct Segments {
  int64_t length = 0;      // 0 for any other loop.
  int64_t first_step = 0;  // Within the segment around it, if there is one.
};

// See Region. The first states and all outputs are dense. The buffer of a sequence's param starts
// at the row's first element, and has the strides of the sequence.
struct LoopCall {
  int64_t steps = 0;
  int states = 0;
  bool reverse = false;
  Segments segments;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  CallBlock body;
};

// A run commits whole or not at all, so a persistable is written in place only after everything
// that can fail. So that Ctrl-C can stop them, loops and the costly forward ops count as able to
// fail.
inline bool HoldsBackCommit(unsigned traits, Role role) {
  return (traits & (kCanFail | kHasEffects | kLoop)) != 0 ||
         ((traits & kCostly) != 0 && role == Role::kForward);
}

struct CallGraph {
  std::vector<Buffer> buffers;
  CallBlock root;
  // For each written persistable that the run also reads: its place among the params and results.
  std::vector<std::pair<int, int>> updates;
  bool updates_early = false;  // See Graph.
  Device device = Device::kCpu;

  // A whole new buffer.
  Operand Add(const TensorType& type, const Var* var = nullptr) {
    buffers.push_back({type, var});
    return {static_cast<int>(buffers.size()) - 1, type.shape.Count(), type.dtype,
            Layout::Dense(type.shape)};
  }
};

// Calls `visit(buffer)` for each buffer that a group reads, from inside a loop's body too.
template <class Visit>
void ForEachRead(const Group& group, const Visit& visit) {
  for (const PrimitiveCall& call : group.calls) {
    for (const Operand& input : call.inputs) visit(input.buffer);
  }
  if (group.loop == nullptr) return;
  for (const Operand& input : group.loop->inputs) visit(input.buffer);
  for (const Group& inner : group.loop->body.groups) ForEachRead(inner, visit);
}

template <class Visit>
void ForEachWrite(const Group& group, const Visit& visit) {
  for (const PrimitiveCall& call : group.calls) visit(call.output.buffer);
  if (group.loop == nullptr) return;
  for (const Operand& output : group.loop->outputs) visit(output.buffer);
}

}  // namespace oarlock
