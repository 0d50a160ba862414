// The kernel of a loop: it points a nested executor's slots at each step's rows, and runs it.
#pragma once

#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "executor/block_executor.h"

namespace oarlock {

class LoopKernel final : public Kernel {
 public:
  // With `share_rows`, a loop whose batch rows are independent gives each thread rows of its own.
  LoopKernel(const Op& op, const LoopLinks& links, BlockPlan body, int threads, bool share_rows);

  void Run(const Buffers& buffers, KernelContext& context) const override;

  bool CanOverwrite(int read, int written) const override {
    return overwrites_.contains({read, written});
  }

  const BlockExecutor& body() const { return body_; }
  int64_t steps() const { return steps_; }
  int64_t shares() const { return shares_; }

 private:
  // A slot that moves along a buffer, a row for each step.
  struct Cursor {
    int slot;
    LoopLinks::Link link;
  };
  struct State {
    int previous;  // Slots. They are one if the step updates the state in place.
    int next;
    bool stacked;  // The next state is written into a stack, and read from there.
    LoopLinks::Link first;
    int last;
    int64_t storage;       // In the frame: room for the state, twice unless it is updated in place.
    bool in_last = false;  // It is updated in place in the loop's output, and has no such room.
  };

  // A cursor's row, some steps on, that a step's products fetch for the work after them.
  struct Ahead {
    Cursor cursor;
    int64_t steps;
    bool written;
  };

  void FindAhead();
  int64_t IndependentRows(const Block& block) const;
  void FindOverwrites(const Block& block, const LoopLinks& links);
  void Announce(std::byte* const* slots, const RowShare& rows, bool last_step,
                Prefetcher& upcoming) const;
  void RunShare(const Buffers& buffers, std::byte* frame, RunContext& context) const;

  BlockExecutor body_;
  int64_t steps_;
  bool reverse_;
  Segments segments_;
  std::vector<Cursor> outer_;  // These do not move.
  std::vector<Cursor> cursors_;
  std::vector<Ahead> ahead_;
  std::vector<State> states_;
  std::set<std::pair<int, int>> overwrites_;
  int64_t arena_ = 0;  // In a frame, after the slots and the states.
  int64_t frame_bytes_ = 0;
  int64_t rows_ = 1;
  int64_t shares_ = 1;
};

}  // namespace oarlock
