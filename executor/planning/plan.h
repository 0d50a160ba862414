// One stage of a program, compiled for one fetch list, one strategy and one set of shapes. It never
// changes, so any number of executors may share it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "executor/compiler/lowering/lower.h"
#include "executor/runtime/block_executor.h"
#include "executor/strategy.h"
#include "framework/claim.h"
#include "framework/stamp.h"

namespace oarlock {

// What all plans for one program version and fetch list share.
struct PrunedProgram {
  PrunedProgram(const Program& source, std::vector<std::string> fetches);

  uint64_t version;  // The version of the source program.
  std::vector<std::string> fetches;
  std::unique_ptr<Program> program;
  ProgramAnalysis analysis;
  Uses uses;                        // Its persistables.
  std::vector<const Var*> started;  // The persistables with Var::has_first_value.
  // Whether an op has a gradient_input, and whether a constant holds the ignored label.
  bool can_keep_zeros = false;
  bool ignores_labels = false;
};

struct PlanKey {
  std::shared_ptr<const PrunedProgram> pruned;
  std::shared_ptr<const Closure> closure;  // If set, the plan is for this block of the program.
  BuildStrategy strategy;
  int threads = 1;
  Specialization spec;
  // For any stage but the first: the id of the plan before it, and the sizes that this has
  // computed.
  uint64_t previous_stage = 0;
  Tensor sizes = {};

  bool operator==(const PlanKey&) const = default;
  size_t Hash() const;
};

class Plan {
 public:
  // `stage` is the result of lowering `key`.
  Plan(PlanKey key, Stage stage);

  // Ties a slot to a feed, a fetch or a persistable.
  struct Binding {
    int slot;
    TensorType type;
    const Var* var = nullptr;
  };

  uint64_t id() const { return id_; }
  const PlanKey& key() const { return key_; }
  const RuntimeGraph& graph() const { return *graph_; }
  const BlockExecutor& root() const { return *root_; }

  // A frame's memory is each thread's scratch, and then the arena.
  int64_t scratch_stride() const { return RoundUp(root_->plan().needs.scratch_bytes, kAlignment); }
  int threads() const { return threads_; }
  int64_t scratch_bytes() const { return scratch_stride() * threads_; }
  int64_t frame_bytes() const { return scratch_bytes() + root_->plan().arena_bytes; }
  // The frame, the constants and the fetches together.
  int64_t peak_bytes() const { return peak_bytes_; }

  // Roughly the memory that the plan itself holds.
  int64_t own_bytes() const;

  // See Stage for these three.
  bool computes_sizes = false;
  std::vector<int> takes;
  std::vector<int> releases;
  // The program's feeds or a closure's arguments, and then the values of `takes`.
  std::vector<Binding> feeds;
  std::vector<Binding> held;      // Persistables that must have a value.
  std::vector<int> updated;       // Indices in `held` of those that are written in place.
  std::vector<Binding> replaced;  // Persistables that are written without being read.
  std::vector<Binding> fetches;

 private:
  uint64_t id_ = NewStamp();
  PlanKey key_;
  int threads_ = 1;
  int64_t peak_bytes_ = 0;
  std::shared_ptr<const RuntimeGraph> graph_;
  std::unique_ptr<BlockExecutor> root_;
};

}  // namespace oarlock
