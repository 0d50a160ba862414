// The kernel of a loop: it points a nested executor's slots at each step's rows, and runs it. A
// small loop has generated code, which runs all the steps that it can.
#pragma once

#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "executor/runtime/nested/nested_block.h"

namespace oarlock {

class LoopKernel final : public Kernel {
 public:
  // With `share_rows`, a loop whose batch rows are independent gives each thread rows of its own.
  LoopKernel(const Op& op, const Links& links, BlockPlan body, int threads, bool share_rows);

  void Run(const Buffers& buffers, KernelContext& context) const override;

  bool CanOverwrite(int read, int written) const override {
    return overwrites_.contains({read, written});
  }

  const NestedBlock& body() const { return body_; }
  int64_t steps() const { return steps_; }
  int64_t shares() const { return shares_; }

 private:
  // A slot that moves along a buffer, a row for each step.
  struct Cursor {
    int slot;
    Links::Link link;
  };
  struct State {
    int previous;  // The slots of the old and the new state, equal if it is updated in place.
    int next;
    bool stacked;  // The next state is written into a stack, and read from there.
    Links::Link first;
    int last;
    // The state's offset in the frame, which holds two copies unless it is updated in place.
    int64_t storage;
    // The state is updated in place in the loop's output, and has no space in the frame.
    bool in_last = false;
  };

  // A row to prefetch: the cursor's row `steps` steps from the current one. The step's products
  // prefetch it for the work that follows them.
  struct PrefetchRow {
    Cursor cursor;
    int64_t steps;
    bool written;
  };

  void FindPrefetchRows();
  int64_t IndependentRows(const Block& block, int64_t rows) const;
  void FindOverwrites(const Block& block, const Links& links);
  void QueuePrefetch(std::byte* const* slots, const RowShare& rows, bool last_step,
                     Prefetcher& upcoming) const;
  int64_t TimeOf(int64_t done) const { return reverse_ ? steps_ - 1 - done : done; }
  void RunWithCode(const Buffers& buffers, std::byte* frame, RunContext& context) const;
  // Runs the steps after the first `begin` and up to `end`, in the nested executor. With
  // generated code, it starts from the states in the loop's outputs.
  void RunSteps(const Buffers& buffers, std::byte* frame, RunContext& context, int64_t begin,
                int64_t end) const;

  NestedBlock body_;
  int64_t steps_;
  bool reverse_;
  Segments segments_;
  std::shared_ptr<const LoopCode> code_;
  std::vector<int> outer_buffers_;  // Those that the code reads.
  std::vector<Cursor> cursors_;
  std::vector<PrefetchRow> prefetch_rows_;
  std::vector<State> states_;
  std::set<std::pair<int, int>> overwrites_;
  int64_t arena_ = 0;  // In a frame, after the slots and the states.
  int64_t frame_bytes_ = 0;
  int64_t rows_ = 1;
  int64_t shares_ = 1;
  int share_width_ = 1;  // The threads of each share, if there are several shares.
};

}  // namespace oarlock
