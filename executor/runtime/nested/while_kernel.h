// The kernel of a `while` or a `while_grad` of fixed shapes; see operators/control_flow/while.cc.
#pragma once

#include <vector>

#include "executor/runtime/nested/history.h"
#include "executor/runtime/nested/nested_block.h"

namespace oarlock {

// A state lives in the op's output. One that the body cannot update in place alternates between
// that and a second copy in the frame.
class WhileKernel final : public Kernel {
 public:
  // `op` is the instruction, and `source` the user's op. All but the plan must outlive it.
  WhileKernel(const Op& op, const Op& source, const Links& links, BlockPlan body);

  void Run(const Buffers& buffers, KernelContext& context) const override;

  const NestedBlock& body() const { return body_; }

 private:
  struct State {
    int previous;  // The slots of the old and the new state, equal if it is updated in place.
    int next;
    int64_t second_copy;  // Its offset in the frame.
    bool by_rows;         // See UpdatesOnlyRows.
  };

  void GoForward(const Buffers& buffers, std::byte** slots, RunContext& context) const;
  void GoBack(const Buffers& buffers, std::byte** slots, RunContext& context) const;
  // Runs up to `most` iterations as generated code, and returns how many that were. `cursors` are
  // those between the states and the outer buffers.
  int64_t RunCode(const Buffers& buffers, std::byte* const* slots, const LoopCode::Cursors& cursors,
                  int64_t most, RunContext& context) const;
  // The same going forward. It updates `goes_on`, and adds the iterations to any history.
  int64_t RunCodeForward(const Buffers& buffers, std::byte* const* slots, int64_t most,
                         bool& goes_on, HistoryWriter* history, RunContext& context) const;
  void RunBody(int64_t iteration, std::byte** slots, RunContext& context) const;
  void SwapStates(std::byte** slots) const;

  const Op& source_;
  const Block& block_;
  const Links& links_;
  NestedBlock body_;
  std::vector<State> states_;
  int64_t predicate_ = 0;  // Offsets in the frame.
  int64_t arena_ = 0;
  double iteration_nanoseconds_ = 0;
};

}  // namespace oarlock
