// The history of a `while`: the states that each iteration started from, which `while_grad` goes
// back through. It lies in the run's store, and on the run's device.
//
// A large state of which an iteration changes only some rows is not copied. The history has the old
// rows instead, and the state as it was after the last such iteration. Generated code writes the
// states of many iterations into one stack each.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "executor/runtime/block_executor.h"
#include "framework/program/undo_log.h"

namespace oarlock {

// Whether the body changes the state, which it updates in place, only by kernels that log the rows.
bool UpdatesOnlyRows(const BlockPlan& body, size_t state);

class HistoryWriter {
 public:
  // Called for each state, before an iteration. `by_rows` says that UpdatesOnlyRows holds. The
  // state must then still be at this address for the next call, or for Finish.
  void Append(const TensorType& type, const std::byte* state, bool by_rows,
              const RunContext& context);
  // For the iteration's KernelContext.
  UndoLog* undo() { return watched_.empty() ? nullptr : &undo_; }
  void EndIteration();
  // Adds whole iterations, whose states are the first rows of the stacks.
  void AppendStacks(std::vector<Tensor> stacks, int64_t iterations);
  // Stores the history, and writes its key to this address.
  void Finish(std::byte* key, const RunContext& context);

 private:
  struct Watched {
    size_t entry;
    const std::byte* address;
    TensorType type;
  };

  void CopyLastValue(size_t state, const RunContext& context);

  // Two for each state of each iteration. Without a record of UndoLog in the second, the first is
  // the state before the iteration. With one, it is the state after it, if the next iteration does
  // not tell. If the second is an int64, the first is a stack of that many iterations.
  std::vector<Tensor> entries_;
  UndoLog undo_;
  std::vector<Watched> watched_;                      // In the current iteration.
  std::vector<std::optional<Watched>> last_watched_;  // By state.
  size_t next_state_ = 0;
};

class HistoryReader {
 public:
  // `op` is the while_grad, and `states` the number of the forward loop's.
  HistoryReader(const std::byte* key, size_t states, const Op& op, const RunContext& context);

  // Moves to the iteration before, starting with the last. Returns false if there is none.
  bool GoBack();
  int64_t iteration() const { return iteration_; }
  const Tensor& state(size_t index) const { return states_[index]; }
  // How many earlier iterations have their states just before these in memory.
  int64_t stacked_before() const { return row_; }
  // Passes over some of those, and leaves the states out of date until the next GoBack.
  void Skip(int64_t iterations) {
    row_ -= iterations;
    iteration_ -= iterations;
  }

 private:
  const Op& op_;
  std::span<const Tensor> entries_;  // They end with those of the current iteration.
  int64_t iteration_ = 0;
  int64_t row_ = 0;
  bool started_ = false;
  std::vector<Tensor> states_;
};

inline Error ForeignHistory(const Op& op) {
  return Blame({ErrorKind::kValue, "the history is that of another loop"}, op);
}

}  // namespace oarlock
