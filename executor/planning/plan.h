// A program, compiled for one fetch list, one strategy and one set of feed shapes. It never
// changes.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "executor/block_executor.h"
#include "executor/strategy.h"

namespace oarlock {

struct Closure;

// What all plans for one program version and fetch list share.
struct PrunedProgram {
  PrunedProgram(const Program& source, std::vector<std::string> fetches);

  uint64_t version;  // Of the source.
  std::vector<std::string> fetches;
  std::unique_ptr<Program> program;
  std::vector<const Var*> feeds;  // Those that are required.
};

struct PlanKey {
  std::shared_ptr<const PrunedProgram> pruned;  // Or else `closure`.
  BuildStrategy strategy;
  std::string isa;
  bool check_finite = false;
  std::vector<Shape> feed_shapes;
  std::vector<Tensor> sizes;  // See LowerRequest for these three.
  size_t ops_done = 0;
  const Closure* closure = nullptr;
  bool smallest_blocks = false;

  bool operator==(const PlanKey&) const = default;
};

class Plan {
 public:
  Plan(PlanKey key, int threads);

  // Where a slot's memory comes from, or goes.
  struct Binding {
    int slot;
    TensorType type;
    const Var* var = nullptr;
  };

  const PlanKey& key() const { return key_; }
  const RuntimeGraph& graph() const { return *graph_; }
  const BlockExecutor& root() const { return *root_; }

  // A frame's memory is each thread's scratch, and then the arena.
  int64_t scratch_stride() const { return RoundUp(root_->plan().needs.scratch_bytes, kAlignment); }
  int threads() const { return threads_; }
  int64_t scratch_bytes() const { return scratch_stride() * threads_; }
  int64_t frame_bytes() const { return scratch_bytes() + root_->plan().arena_bytes; }
  // A frame, the constants and the fetches.
  int64_t peak_bytes() const { return peak_bytes_; }

  // Its one fetch is the sizes that the next stretch needs.
  bool computes_sizes = false;
  size_t ops_done = 0;            // For the key of that stretch.
  std::vector<Binding> feeds;     // As PrunedProgram::feeds, or a closure's arguments.
  std::vector<Binding> held;      // Persistables that must have a value.
  std::vector<int> updated;       // Those of them that are written, in place.
  std::vector<Binding> replaced;  // Persistables that are written without being read.
  std::vector<Binding> fetches;
  const Op* unbounded = nullptr;  // See Lowered.

 private:
  PlanKey key_;
  int threads_ = 1;
  int64_t peak_bytes_ = 0;
  std::shared_ptr<const RuntimeGraph> graph_;
  std::unique_ptr<BlockExecutor> root_;
};

}  // namespace oarlock
