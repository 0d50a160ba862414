// The compiler's last form: calls of primitives on buffers, in groups that each become one kernel.
#pragma once

#include <exception>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "executor/compiler/ir/dynamic_call.h"
#include "framework/program.h"
#include "framework/program/handles.h"
#include "framework/program/kernel.h"
#include "framework/program/loop_code.h"

namespace oarlock {

// Each element of a buffer is written once in a run of its block. Only a concat has several
// writers.
struct Buffer {
  TensorType type;
  const Var* var = nullptr;  // The user's variable that names the buffer, if any.
  Tensor constant = {};
};

struct CallBlock;
class Graph;
struct NestedCall;

struct Group {
  enum class Kind : uint8_t {
    kSingle,   // One call, with its operator's own kernel.
    kTiles,    // A tile program.
    kProduct,  // A matrix product, a convolution or a max pooling, and its epilogue.
    kPack,     // One call without an operator, which packs a product's right operand.
    // The rest have a NestedCall in place of calls.
    kLoop,  // A StaticRNN, or its gradient.
    kBranch,
    kWhile,
    kDynamic,  // A `cond` or `while` whose shapes depend on data; see DynamicCall.
    kLayer,    // One of several equal layers; see Node::layer.
  };

  Kind kind = Kind::kSingle;
  std::vector<PrimitiveCall> calls;
  // The user's op behind each call, or behind the NestedCall. Null for the copies that deliver a
  // block's results or commit a persistable.
  SmallVector<const Op*, 2> sources;
  Ints row_choices;     // For kTiles: the row counts that all of the calls can be tiled by.
  bool packed = false;  // For kProduct: whether the weights are packed already.
  std::unique_ptr<NestedCall> nested;

  std::span<CallBlock> blocks() const;
};

// Each result is a whole buffer that the block writes, or a state's own param. Only a state and a
// stack may share one.
struct CallBlock {
  std::vector<Group> groups;
  std::vector<int> params;
  std::vector<int> results;
  std::exception_ptr error;  // See Region.
};

// Describes a loop whose steps are segments of a loop that the user wrote; see
// recompute/segments.h.
struct Segments {
  int64_t length = 0;      // 0 for any other loop.
  int64_t first_step = 0;  // Within the segment around it, if there is one.
};

// The call of a node with regions; see Region. At this level every block reads outer buffers
// directly, so captured values are not listed as inputs. All operands but sequences are dense. The
// buffer of a sequence's param starts at the row's first element, and has the strides of the
// sequence.
struct NestedCall {
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
  std::vector<CallBlock> blocks;
  std::shared_ptr<const DynamicCall> dynamic;
  std::shared_ptr<Graph> layer;
  std::shared_ptr<const std::vector<Tensor>> layer_weights;
  bool has_effects = false;
  int states = 0;
  // The rest is for a StaticRNN.
  int64_t steps = 0;
  int64_t batch = 1;  // See loops/batch_size.h.
  bool reverse = false;
  Segments segments;

  CallBlock& body() { return blocks.front(); }
  const CallBlock& body() const { return blocks.front(); }
};

// Machine code for a whole loop, if a back end has any.
struct GeneratedLoop {
  std::shared_ptr<const LoopCode> code;
  std::vector<int> outer_buffers;  // Those that its step reads, in the order that the code takes.
};

inline std::span<CallBlock> Group::blocks() const {
  return nested != nullptr ? std::span(nested->blocks) : std::span<CallBlock>();
}

// Whether an op with these traits must finish before any persistable is written in place. A run
// commits whole or not at all, so such writes come after everything that can fail. Loops and the
// costly forward ops count as able to fail, so that Ctrl-C can stop them.
inline bool HoldsBackCommit(unsigned traits, Role role) {
  return (traits & (kCanFail | kHasEffects | kLoop)) != 0 ||
         ((traits & kCostly) != 0 && role == Role::kForward);
}

struct CallGraph {
  std::vector<Buffer> buffers;
  CallBlock root;
  // For each persistable that the run both reads and writes: its index among the root's params, and
  // its index among the results.
  std::vector<std::pair<int, int>> updates;
  bool updates_early = false;  // See Graph.
  int64_t computed_bytes = 0;  // Of the constants that a back end has computed for this plan.
  Target target;

  // Adds a buffer, and returns a dense operand that covers all of it.
  Operand Add(const TensorType& type, const Var* var = nullptr) {
    buffers.push_back({type, var});
    return {static_cast<int>(buffers.size()) - 1, type.shape.Count(), type.dtype,
            Layout::Dense(type.shape)};
  }
};

// Calls `visit(buffer)` for each buffer that a group reads, from inside its blocks too.
template <class Visit>
void ForEachRead(const Group& group, const Visit& visit) {
  for (const PrimitiveCall& call : group.calls) {
    for (const Operand& input : call.inputs) visit(input.buffer);
  }
  if (group.nested == nullptr) return;
  for (const Operand& input : group.nested->inputs) visit(input.buffer);
  for (const CallBlock& block : group.blocks()) {
    for (const Group& inner : block.groups) ForEachRead(inner, visit);
  }
}

template <class Visit>
void ForEachWrite(const Group& group, const Visit& visit) {
  for (const PrimitiveCall& call : group.calls) {
    for (const Operand& output : call.outputs) visit(output.buffer);
  }
  if (group.nested == nullptr) return;
  for (const Operand& output : group.nested->outputs) visit(output.buffer);
}

std::ostream& operator<<(std::ostream& out, const CallGraph& calls);

}  // namespace oarlock
