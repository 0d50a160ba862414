// A plan, as people read it.
#pragma once

#include <string>
#include <vector>

namespace oarlock {

class Plan;
struct Instruction;

// One of the user's ops.
struct SourceOp {
  std::string type;
  int64_t id;
  std::string role;  // "forward", "backward", "update" or "recompute".
  std::string source;
};

struct InstructionSummary {
  std::string kernel;
  std::vector<SourceOp> ops;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<int> depends_on;  // Within the same block.
  double flops = 0;
  double nanoseconds = 0;  // The plan's rough estimate, for one thread.
  int width = 1;           // The most threads that it uses.
  // The generated machine code that it runs. That of a loop runs whole steps, in place of `body`.
  int64_t code_bytes = 0;
  // `steps`, `row_shares` and `segment_steps` describe a StaticRNN's loop, whose `body` is its
  // step. For a `cond` or a `while`, `body` has one entry for each branch, or one for an iteration.
  // That entry's own `body` is the plan for the shapes that the block is first called with.
  int64_t steps = 0;
  int64_t row_shares = 1;
  int64_t segment_steps = 0;  // If each step is a segment of one of the user's loops: its length.
  std::vector<InstructionSummary> body;
  // For a GPU plan. An instruction with bytes to download or upload is computed on the host.
  bool waits = false;
  int64_t downloaded_bytes = 0;
  int64_t uploaded_bytes = 0;
};

// A forward op whose values backward needs. In a loop, `bytes` count all steps.
struct ActivationSummary {
  SourceOp op;
  // The total kept for the op, or the size of the largest value that it recomputes.
  int64_t bytes = 0;
  bool as_bits = false;
};

struct Explanation {
  std::vector<InstructionSummary> instructions;  // In program order.
  bool side_by_side = false;  // Whether the root block's branches get threads of their own.
  int64_t peak_bytes = 0;     // All memory except persistables and feeds.
  // The most of that memory which is live at once, in program order.
  int64_t lower_bound_bytes = 0;
  std::string runtime_graph;  // As a serialized ProgramDesc.
  int threads = 1;            // Fewer than the executor has, if more would not pay or not fit.
  std::vector<ActivationSummary> kept = {};
  std::vector<ActivationSummary> recomputed = {};
  // The bytes live during each instruction. Their maximum is `lower_bound_bytes`.
  std::vector<int64_t> live_bytes = {};
  bool on_gpu = false;
  bool captured = false;  // Whether warm runs replay it as a CUDA graph.

  std::string Text() const;
  std::string Dot() const;
};

Explanation Explain(const Plan& plan);

// Summarizes one instruction, leaving `body` empty.
InstructionSummary Summarize(const Instruction& instruction);

// Lists op types with their counts, as in "matmul, add x2, tanh".
std::string ListOps(const std::vector<SourceOp>& ops);

}  // namespace oarlock
