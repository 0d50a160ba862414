// The compiler's output: a program whose variables are buffers, and whose ops are instructions, one
// for each kernel. The executor schedules it and plans its memory from that alone.
#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "executor/compiler/ir/calls.h"
#include "executor/compiler/ir/graph.h"
#include "executor/compiler/recompute/activations.h"

namespace oarlock {

struct RuntimeGraph;

// Tells where each operand of a NestedCall lies among the buffers of its instruction, which are
// numbered inputs first and then outputs.
struct Links {
  struct Link {
    int buffer;
    int64_t offset;  // In bytes.
    int64_t bytes;   // The operand's size, or for a sequence or a stack the stride from row to row.
  };

  std::vector<Link> inputs;
  std::vector<Link> outputs;
  std::vector<std::exception_ptr> errors;  // For each block; see Region::error.
  std::shared_ptr<const DynamicCall> dynamic;
  std::shared_ptr<const RuntimeGraph> layer;
  std::shared_ptr<const std::vector<Tensor>> layer_weights;  // See Node.
  int states = 0;
  int64_t steps = 0;
  int64_t batch = 1;
  bool reverse = false;
  Segments segments;
  GeneratedLoop generated = {};
};

// What an instruction op stands for. The kernel's buffers are the op's inputs and then its outputs.
struct Compiled {
  std::string label;
  std::vector<const Op*> sources;  // The user's ops, each once.
  bool flushes = false;  // The floating-point mode that the kernel starts in; see float_mode.h.
  unsigned traits = 0;   // The union of the traits of its primitives.
  bool has_product = false;
  Group::Kind kind = Group::Kind::kSingle;
  // Equal instructions share one. Null for an op with blocks, whose kernel the planner makes.
  std::shared_ptr<const Kernel> kernel;
  Links links;
};

struct RuntimeGraph {
  // The root block's params and results are those of the graph. A variable with known elements is a
  // constant.
  Program program;
  std::vector<Compiled> instructions;        // By the id of the op.
  std::vector<std::pair<int, int>> updates;  // See CallGraph.
  Target target;
  Activations activations;
  std::shared_ptr<const Repeats> repeats;  // Owns the source ops of recomputed instructions.
  // Roughly the memory that it and its plan hold, apart from what other plans share.
  int64_t bytes = 0;
};

using CompileLayer = std::function<std::unique_ptr<RuntimeGraph>(Graph&)>;

// It calls `compile` once for the graph of each repeated layer.
std::unique_ptr<RuntimeGraph> MakeRuntimeGraph(CallGraph calls, const CompileLayer& compile);

}  // namespace oarlock
