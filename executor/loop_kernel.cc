#include "executor/loop_kernel.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace oarlock {
namespace {

constexpr double kStepNanoseconds = 10;
// A share is worth its own thread if its part of a step takes this long. Below that, the fixed cost
// of a step, which every share pays, and cache lines that two shares write eat up the gain.
constexpr double kLeastShareNanoseconds = 400;

}  // namespace

LoopKernel::LoopKernel(const Op& op, const LoopLinks& links, BlockPlan body, int threads,
                       bool share_rows)
    : body_(std::move(body)), steps_(links.steps), reverse_(links.reverse) {
  const BlockPlan& plan = body_.plan();
  std::unordered_map<const Var*, int> buffers;
  for (const Var* var : op.inputs) buffers.emplace(var, buffers.size());
  for (int slot = 1; slot < std::ssize(plan.slots); ++slot) {
    if (plan.slots[slot]->block != op.body)
      outer_.push_back({slot, {buffers.at(plan.slots[slot])}});
  }
  std::unordered_set<int> stacked;
  for (size_t i = links.states; i < links.params.size(); ++i)
    cursors_.push_back({plan.param_slots[i], links.params[i]});
  for (size_t i = links.states; i < links.results.size(); ++i) {
    cursors_.push_back({plan.result_slots[i], links.results[i]});
    stacked.insert(plan.result_slots[i]);
  }
  arena_ = RoundUp(std::ssize(plan.slots) * int64_t{sizeof(std::byte*)}, kAlignment);
  for (int i = 0; i < links.states; ++i) {
    const State& state = states_.emplace_back(
        State{plan.param_slots[i], plan.result_slots[i], stacked.contains(plan.result_slots[i]),
              links.params[i], links.results[i].buffer, arena_});
    if (!state.stacked)
      arena_ += RoundUp(state.first.bytes, kAlignment) * (state.previous == state.next ? 1 : 2);
  }
  frame_bytes_ = arena_ + RoundUp(plan.arena_bytes, kAlignment);

  const auto steps = static_cast<double>(steps_);
  needs_ = plan.needs;
  needs_.nanoseconds = (needs_.nanoseconds + kStepNanoseconds) * steps;
  needs_.flops *= steps;
  if (share_rows && threads > 1 && needs_.nanoseconds >= kWorthSplittingNanoseconds) {
    rows_ = IndependentRows(*op.body);
    const auto worthwhile = static_cast<int64_t>(plan.needs.nanoseconds / kLeastShareNanoseconds);
    shares_ = std::max<int64_t>(std::min<int64_t>({threads, rows_, worthwhile}), 1);
    // Too few rows for the threads: kernels that are large enough use them better.
    if (shares_ < threads &&
        plan.before_commit.nanoseconds * static_cast<double>(shares_) < plan.needs.nanoseconds)
      shares_ = 1;
  }
  needs_.uses_threads |= shares_ > 1 || !plan.before_commit.tasks.empty();
  needs_.workspace_bytes = frame_bytes_ * shares_;
}

// The size of the states' first axis, if every kernel of a step keeps those rows apart; else 1.
int64_t LoopKernel::IndependentRows(const Block& block) const {
  const auto widest =
      std::max_element(block.results.begin(), block.results.end(),
                       [](const Var* a, const Var* b) { return a->Bytes() < b->Bytes(); });
  if (widest == block.results.end()) return 1;
  const Var& model = states_.empty() ? **widest : *block.params.front();
  const int64_t rows = model.rank() > 0 ? model.shape[0] : 1;
  if (rows < 2) return 1;
  for (size_t i = 0; i < states_.size(); ++i) {
    if (block.params[i]->shape.Count() % rows != 0) return 1;
  }
  const std::unordered_set<const Var*> sequences(block.params.begin() + std::ssize(states_),
                                                 block.params.end());
  for (const Instruction& instruction : body_.plan().instructions) {
    std::vector<bool> changing;
    for (const Var* var : instruction.buffers)
      changing.push_back(var->block == &block && !sequences.contains(var));
    if (!instruction.kernel->CanShareRows(rows, changing)) return 1;
  }
  return rows;
}

void LoopKernel::Run(const Buffers& buffers, KernelContext& context) const {
  std::byte* const frames = context.workspace;
  context.ParallelFor(shares_, [&](int64_t share, KernelContext& own) {
    auto& outer = static_cast<RunContext&>(own);
    RunContext inner(outer.run, outer.plan, outer.worker, outer.threads);
    if (shares_ > 1) inner.rows = {rows_ * share / shares_, rows_ * (share + 1) / shares_, rows_};
    RunShare(buffers, frames + share * frame_bytes_, inner);
  });
}

void LoopKernel::RunShare(const Buffers& buffers, std::byte* frame, RunContext& context) const {
  auto** slots = reinterpret_cast<std::byte**>(frame);
  const auto copy_share = [&](std::byte* to, const std::byte* from, int64_t bytes) {
    const int64_t begin = context.rows.Begin(bytes);
    std::memcpy(to + begin, from + begin, context.rows.End(bytes) - begin);
  };
  slots[0] = frame + arena_;
  for (const Cursor& fixed : outer_) slots[fixed.slot] = buffers[fixed.link.buffer];
  for (const State& state : states_) {
    std::byte* first = buffers[state.first.buffer] + state.first.offset;
    if (state.stacked) {
      slots[state.previous] = first;
      continue;
    }
    slots[state.next] = frame + state.storage + RoundUp(state.first.bytes, kAlignment);
    slots[state.previous] = frame + state.storage;
    copy_share(slots[state.previous], first, state.first.bytes);
  }

  for (int64_t done = 0; done < steps_; ++done) {
    const int64_t time = reverse_ ? steps_ - 1 - done : done;
    for (const auto& [slot, link] : cursors_)
      slots[slot] = buffers[link.buffer] + link.offset + time * link.bytes;
    context.step = time;
    body_.Run(slots, context);
    for (const State& state : states_) std::swap(slots[state.previous], slots[state.next]);
    context.Spend(kStepNanoseconds);
  }
  for (const State& state : states_)
    copy_share(buffers[state.last], slots[state.previous], state.first.bytes);
}

}  // namespace oarlock
