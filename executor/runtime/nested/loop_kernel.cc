#include "executor/loop_kernel.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "framework/prefetcher.h"

namespace oarlock {
namespace {

constexpr double kStepNanoseconds = 10;
// A share is worth its own thread if its part of a step takes this long. Below that, the fixed cost
// of a step, which every share pays, and cache lines that two shares write eat up the gain.
constexpr double kLeastShareNanoseconds = 400;
// Each share keeps a smaller state in its own frame, where no other thread's cache comes near it.
constexpr int64_t kLargeStateBytes = 64 << 10;
// The hardware fetches shorter rows by itself.
constexpr int64_t kLeastRowAhead = 1 << 10;
// More would push the step's weights out of L2.
constexpr int64_t kMostBytesAhead = 192 << 10;

}  // namespace

LoopKernel::LoopKernel(const Op& op, const LoopLinks& links, BlockPlan body, int threads,
                       bool share_rows)
    : body_(std::move(body)),
      steps_(links.steps),
      reverse_(links.reverse),
      segments_(links.segments) {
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
    State& state = states_.emplace_back(State{plan.param_slots[i], plan.result_slots[i],
                                              stacked.contains(plan.result_slots[i]),
                                              links.params[i], links.results[i].buffer, arena_});
    state.in_last = state.previous == state.next && state.first.bytes >= kLargeStateBytes;
    if (!state.stacked && !state.in_last)
      arena_ += RoundUp(state.first.bytes, kAlignment) * (state.previous == state.next ? 1 : 2);
  }
  frame_bytes_ = arena_ + RoundUp(plan.arena_bytes, kAlignment);

  const auto steps = static_cast<double>(steps_);
  needs_ = plan.needs;
  needs_.nanoseconds = (needs_.nanoseconds + kStepNanoseconds) * steps;
  needs_.flops *= steps;
  if (share_rows && needs_.nanoseconds >= kWorthSplittingNanoseconds)
    rows_ = IndependentRows(*op.body);
  FindOverwrites(*op.body, links);
  if (rows_ > 1) {
    const auto worthwhile = static_cast<int64_t>(plan.needs.nanoseconds / kLeastShareNanoseconds);
    shares_ = std::max<int64_t>(std::min<int64_t>({threads, rows_, worthwhile}), 1);
    // Too few rows for the threads: kernels that are large enough use them better.
    if (shares_ < threads &&
        plan.before_commit.nanoseconds * static_cast<double>(shares_) < plan.needs.nanoseconds)
      shares_ = 1;
  }
  needs_.uses_threads |= shares_ > 1 || !plan.before_commit.tasks.empty();
  needs_.workspace_bytes = frame_bytes_ * shares_;
  FindAhead();
}

// The rows in the order of their use, from the step's first product on and round to it again.
void LoopKernel::FindAhead() {
  const std::vector<Instruction>& step = body_.plan().instructions;
  const auto product = std::ranges::find_if(step, [](const Instruction& instruction) {
    return instruction.body == nullptr && (instruction.compiled->traits & kProduct) != 0;
  });
  if (product == step.end()) return;
  std::unordered_map<int, const Cursor*> waiting;
  for (const Cursor& cursor : cursors_) {
    if (cursor.link.bytes == body_.plan().slots[cursor.slot]->Bytes() &&
        cursor.link.bytes / shares_ >= kLeastRowAhead)
      waiting.emplace(cursor.slot, &cursor);
  }
  std::vector<Ahead> next_step;
  for (auto instruction = step.begin(); instruction != step.end(); ++instruction) {
    for (const Address& address : instruction->addresses) {
      if (const auto found = waiting.extract(address.slot)) {
        const bool written = &address >= instruction->addresses.data() + instruction->reads;
        instruction > product ? ahead_.push_back({*found.mapped(), 0, written})
                              : next_step.push_back({*found.mapped(), reverse_ ? -1 : 1, written});
      }
    }
  }
  ahead_.insert(ahead_.end(), next_step.begin(), next_step.end());
  int64_t room = kMostBytesAhead;
  for (const Ahead& row : std::exchange(ahead_, {})) {
    if (row.cursor.link.bytes / shares_ > room) continue;
    room -= row.cursor.link.bytes / shares_;
    ahead_.push_back(row);
  }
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

// A last state may be written over the first, and a stack over a sequence whose rows each step has
// finished with by then.
void LoopKernel::FindOverwrites(const Block& block, const LoopLinks& links) {
  std::unordered_map<int, int> uses;
  for (const Cursor& fixed : outer_) ++uses[fixed.link.buffer];
  for (const LoopLinks::Link& link : links.params) ++uses[link.buffer];
  std::unordered_map<const Var*, int> stacks;
  for (size_t i = links.states; i < links.results.size(); ++i) {
    // A stack that is a later part of a concat would be written over rows yet to be read.
    if (links.results[i].offset == 0) stacks[block.results[i]] = links.results[i].buffer;
  }
  std::unordered_map<const Var*, const LoopLinks::Link*> rows;
  for (int i = 0; i < std::ssize(links.params); ++i) {
    const LoopLinks::Link& link = links.params[i];
    if (uses[link.buffer] > 1 || link.offset != 0) continue;
    if (i < links.states) overwrites_.emplace(link.buffer, links.results[i].buffer);
    if (i >= links.states && link.bytes == block.params[i]->Bytes()) rows[block.params[i]] = &link;
  }

  // Only where one instruction is all that touches the two.
  std::unordered_map<const Var*, int> touches;
  for (const Instruction& instruction : body_.plan().instructions) {
    for (size_t i = 0; i < instruction.buffers.size(); ++i)
      touches[instruction.buffers[i]] +=
          i >= instruction.reads || rows.contains(instruction.buffers[i]) ? 1 : 0;
  }
  for (const Instruction& instruction : body_.plan().instructions) {
    const auto& vars = instruction.buffers;
    for (int read = 0; std::cmp_less(read, instruction.reads); ++read) {
      if (!rows.contains(vars[read]) || touches[vars[read]] > 1) continue;
      std::vector<bool> only_this(vars.size());
      only_this[read] = true;
      if (rows_ > 1 && !instruction.kernel->CanShareRows(rows_, only_this)) continue;
      for (int written = static_cast<int>(instruction.reads); written < std::ssize(vars);
           ++written) {
        if (stacks.contains(vars[written]) && touches[vars[written]] == 1 &&
            instruction.kernel->CanOverwrite(read, written))
          overwrites_.emplace(rows[vars[read]]->buffer, stacks[vars[written]]);
      }
    }
  }
}

void LoopKernel::Run(const Buffers& buffers, KernelContext& context) const {
  std::byte* const frames = context.workspace;
  const int64_t segment_start = static_cast<RunContext&>(context).segment_start;
  context.ParallelFor(shares_, [&](int64_t share, KernelContext& own) {
    auto& outer = static_cast<RunContext&>(own);
    RunContext inner(outer.run, outer.plan, outer.worker, outer.threads);
    inner.segment_start = segment_start;
    if (shares_ > 1) inner.rows = {rows_ * share / shares_, rows_ * (share + 1) / shares_, rows_};
    RunShare(buffers, frames + share * frame_bytes_, inner);
  });
}

void LoopKernel::Announce(std::byte* const* slots, const RowShare& rows, bool last_step,
                          Prefetcher& upcoming) const {
  upcoming.Clear();
  for (const auto& [cursor, steps, written] : ahead_) {
    if (steps != 0 && last_step) continue;
    const int64_t bytes = cursor.link.bytes;
    upcoming.Add(slots[cursor.slot] + steps * bytes + rows.Begin(bytes),
                 rows.End(bytes) - rows.Begin(bytes), 1, 0, written);
  }
}

void LoopKernel::RunShare(const Buffers& buffers, std::byte* frame, RunContext& context) const {
  std::vector<std::byte*> spare;
  std::byte** const slots = context.AddressTable(frame, body_.plan().slots.size(), spare);
  const auto copy_share = [&](std::byte* to, const std::byte* from, int64_t bytes) {
    const int64_t begin = context.rows.Begin(bytes);
    if (to != from) context.Copy(to + begin, from + begin, context.rows.End(bytes) - begin);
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
    slots[state.previous] = state.in_last ? buffers[state.last] : frame + state.storage;
    copy_share(slots[state.previous], first, state.first.bytes);
  }

  Prefetcher upcoming;
  context.upcoming = &upcoming;
  const int64_t first_step = context.segment_start + segments_.first_step;
  for (int64_t done = 0; done < steps_; ++done) {
    const int64_t time = reverse_ ? steps_ - 1 - done : done;
    for (const auto& [slot, link] : cursors_)
      slots[slot] = buffers[link.buffer] + link.offset + time * link.bytes;
    if (!ahead_.empty()) Announce(slots, context.rows, done + 1 == steps_, upcoming);
    context.step = segments_.length == 0 ? first_step + time : -1;
    context.segment_start = segments_.length == 0 ? 0 : first_step + time * segments_.length;
    body_.Run(slots, context);
    for (const State& state : states_) std::swap(slots[state.previous], slots[state.next]);
    context.Spend(kStepNanoseconds);
  }
  for (const State& state : states_)
    copy_share(buffers[state.last], slots[state.previous], state.first.bytes);
}

}  // namespace oarlock
