#include "executor/runtime/nested/loop_kernel.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "framework/platform/prefetcher.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/scheduling_costs.h"

namespace oarlock {
namespace {

// A state of at least this size that is updated in place lives in the loop's output. Each thread
// keeps a smaller one in its own frame, so that threads do not contend for its cache lines.
constexpr int64_t kLargeStateBytes = 64 << 10;
// Shorter rows than this are left to the hardware's prefetcher.
constexpr int64_t kLeastPrefetchedRow = 1 << 10;
// Prefetching more than this in a step would push the step's weights out of L2.
constexpr int64_t kMostPrefetchedBytes = 192 << 10;
// Generated code returns after this many steps, so that Ctrl-C is seen.
constexpr int64_t kGeneratedSteps = 2048;
// A step that generated code leaves is likely to be followed by more of its kind.
constexpr int64_t kStepsAfterRareCase = 32;

}  // namespace

LoopKernel::LoopKernel(const Op& op, const Links& links, BlockPlan body, int threads,
                       bool share_rows)
    : body_(op, *op.body, std::move(body)),
      steps_(links.steps),
      reverse_(links.reverse),
      segments_(links.segments),
      code_(links.generated.code),
      outer_buffers_(links.generated.outer_buffers) {
  const BlockPlan& plan = body_.plan();
  std::unordered_set<int> stacked;
  for (size_t i = links.states; i < links.inputs.size(); ++i)
    cursors_.push_back({plan.param_slots[i], links.inputs[i]});
  for (size_t i = links.states; i < links.outputs.size(); ++i) {
    cursors_.push_back({plan.result_slots[i], links.outputs[i]});
    stacked.insert(plan.result_slots[i]);
  }
  arena_ = body_.table_bytes();
  for (int i = 0; i < links.states; ++i) {
    State& state = states_.emplace_back(State{plan.param_slots[i], plan.result_slots[i],
                                              stacked.contains(plan.result_slots[i]),
                                              links.inputs[i], links.outputs[i].buffer, arena_});
    state.in_last = state.previous == state.next && state.first.bytes >= kLargeStateBytes;
    if (!state.stacked && !state.in_last)
      arena_ += RoundUp(state.first.bytes, kAlignment) * (state.previous == state.next ? 1 : 2);
  }
  frame_bytes_ = arena_ + body_.arena_bytes();

  const auto steps = static_cast<double>(steps_);
  needs_ = body_.needs();
  needs_.nanoseconds = (needs_.nanoseconds + frozen::kLoopStepNanoseconds) * steps;
  needs_.flops *= steps;
  if (share_rows && needs_.nanoseconds >= scheduling::kWorthSplittingNanoseconds)
    rows_ = IndependentRows(*op.body, links.batch);
  FindOverwrites(*op.body, links);
  if (code_ != nullptr) {
    needs_.code_bytes = code_->code_bytes();
  } else if (rows_ > 1) {
    const auto worthwhile =
        static_cast<int64_t>(plan.needs.nanoseconds / scheduling::kLeastShareNanoseconds);
    shares_ = std::max<int64_t>(std::min<int64_t>({threads, rows_, worthwhile}), 1);
    // With threads to spare, each share's kernels split their columns among a group. With too few
    // for that, do not split the rows if the kernels would use all threads better by themselves.
    if (needs_.uses_threads) share_width_ = static_cast<int>(threads / shares_);
    if (share_width_ == 1 && shares_ < threads &&
        plan.before_commit.nanoseconds * static_cast<double>(shares_) < plan.needs.nanoseconds)
      shares_ = 1;
  }
  needs_.uses_threads |= shares_ > 1;
  needs_.workspace_bytes = frame_bytes_ * shares_;
  FindPrefetchRows();
}

// Lists the rows to prefetch in the order of their use, starting after the step's first product and
// wrapping around into the next step.
void LoopKernel::FindPrefetchRows() {
  const std::vector<Instruction>& step = body_.plan().instructions;
  const auto product = std::ranges::find_if(
      step, [](const Instruction& instruction) { return instruction.compiled->has_product; });
  if (product == step.end()) return;
  std::unordered_map<int, const Cursor*> waiting;
  for (const Cursor& cursor : cursors_) {
    if (cursor.link.bytes == body_.plan().slots[cursor.slot]->Bytes() &&
        cursor.link.bytes / shares_ >= kLeastPrefetchedRow)
      waiting.emplace(cursor.slot, &cursor);
  }
  std::vector<PrefetchRow> next_step;
  for (auto instruction = step.begin(); instruction != step.end(); ++instruction) {
    for (const Address& address : instruction->addresses) {
      if (const auto found = waiting.extract(address.slot)) {
        const bool written = &address >= instruction->addresses.data() + instruction->reads;
        instruction > product ? prefetch_rows_.push_back({*found.mapped(), 0, written})
                              : next_step.push_back({*found.mapped(), reverse_ ? -1 : 1, written});
      }
    }
  }
  prefetch_rows_.insert(prefetch_rows_.end(), next_step.begin(), next_step.end());
  int64_t capacity = kMostPrefetchedBytes;
  for (const PrefetchRow& row : std::exchange(prefetch_rows_, {})) {
    if (row.cursor.link.bytes / shares_ > capacity) continue;
    capacity -= row.cursor.link.bytes / shares_;
    prefetch_rows_.push_back(row);
  }
}

// Returns the batch size `rows` if every kernel of the step treats those rows independently, and
// otherwise 1.
int64_t LoopKernel::IndependentRows(const Block& block, int64_t rows) const {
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

// Finds the outputs that may overwrite inputs. A final state may overwrite the initial one, and a
// stack may overwrite a sequence if each step has finished reading its row by the time it writes.
void LoopKernel::FindOverwrites(const Block& block, const Links& links) {
  std::unordered_map<int, int> uses;
  for (const auto& [slot, buffer] : body_.outer()) ++uses[buffer];
  for (const Links::Link& link : links.inputs) ++uses[link.buffer];
  std::unordered_map<const Var*, int> stacks;
  for (size_t i = links.states; i < links.outputs.size(); ++i) {
    // A stack that is a later part of a concat would be written over rows yet to be read.
    if (links.outputs[i].offset == 0) stacks[block.results[i]] = links.outputs[i].buffer;
  }
  std::unordered_map<const Var*, const Links::Link*> rows;
  for (int i = 0; i < std::ssize(links.inputs); ++i) {
    const Links::Link& link = links.inputs[i];
    if (uses[link.buffer] > 1 || link.offset != 0) continue;
    if (i < links.states) overwrites_.emplace(link.buffer, links.outputs[i].buffer);
    if (i >= links.states && link.bytes == block.params[i]->Bytes()) rows[block.params[i]] = &link;
  }

  // A stack overwrites a sequence only if one instruction is both the only reader of the sequence's
  // row and the only writer of the stack's.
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
  auto& caller = static_cast<RunContext&>(context);
  const int64_t segment_start = caller.segment_start;
  const int width = std::clamp(static_cast<int>(caller.threads / shares_), 1, share_width_);
  caller.ParallelForInGroups(shares_, width, [&](int64_t share, RunContext& outer) {
    RunContext inner(outer.run, outer.plan, outer.worker, outer.threads);
    inner.segment_start = segment_start;
    if (shares_ > 1) inner.rows = {rows_ * share / shares_, rows_ * (share + 1) / shares_, rows_};
    if (code_ != nullptr) return RunWithCode(buffers, frames, inner);
    RunSteps(buffers, frames + share * frame_bytes_, inner, 0, steps_);
  });
}

void LoopKernel::QueuePrefetch(std::byte* const* slots, const RowShare& rows, bool last_step,
                               Prefetcher& upcoming) const {
  upcoming.Clear();
  for (const auto& [cursor, steps, written] : prefetch_rows_) {
    if (steps != 0 && last_step) continue;
    const int64_t bytes = cursor.link.bytes;
    upcoming.Add(slots[cursor.slot] + steps * bytes + rows.Begin(bytes),
                 rows.End(bytes) - rows.Begin(bytes), 1, 0, written);
  }
}

void LoopKernel::RunWithCode(const Buffers& buffers, std::byte* frame, RunContext& context) const {
  for (const auto& state : states_) {
    const std::byte* const first = buffers[state.first.buffer] + state.first.offset;
    if (first != buffers[state.last] && state.first.bytes > 0)
      context.Copy(buffers[state.last], first, state.first.bytes);
  }
  for (int64_t done = 0; done < steps_;) {
    const int64_t wanted = std::min(kGeneratedSteps, steps_ - done);
    LoopCode::Cursors cursors;
    for (const State& state : states_) cursors.push_back({buffers[state.last]});
    for (const auto& [slot, link] : cursors_)
      cursors.push_back({AddressOf(link, buffers) + TimeOf(done) * link.bytes,
                         reverse_ ? -link.bytes : link.bytes});
    for (const int buffer : outer_buffers_) cursors.push_back({buffers[buffer]});
    const int64_t ran = code_->Run(cursors, wanted);
    const int64_t stop = done + ran;
    done = ran == wanted ? stop : std::min(stop + kStepsAfterRareCase, steps_);
    if (done > stop) RunSteps(buffers, frame, context, stop, done);
    context.Spend(needs_.nanoseconds * static_cast<double>(ran) / static_cast<double>(steps_));
  }
}

void LoopKernel::RunSteps(const Buffers& buffers, std::byte* frame, RunContext& context,
                          int64_t begin, int64_t end) const {
  std::vector<std::byte*> spare;
  std::byte** const slots = body_.Enter(buffers, frame, frame + arena_, context, spare);
  const auto copy_share = [&](std::byte* to, const std::byte* from, int64_t bytes) {
    const int64_t start = context.rows.Begin(bytes);
    if (to != from) context.Copy(to + start, from + start, context.rows.End(bytes) - start);
  };
  for (const State& state : states_) {
    std::byte* const first =
        code_ != nullptr ? buffers[state.last] : buffers[state.first.buffer] + state.first.offset;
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
  const int64_t segment_start = context.segment_start;
  const int64_t first_step = segment_start + segments_.first_step;
  for (int64_t done = begin; done < end; ++done) {
    const int64_t time = TimeOf(done);
    for (const auto& [slot, link] : cursors_)
      slots[slot] = buffers[link.buffer] + link.offset + time * link.bytes;
    if (!prefetch_rows_.empty()) QueuePrefetch(slots, context.rows, done + 1 == steps_, upcoming);
    context.step = segments_.length == 0 ? first_step + time : -1;
    context.segment_start = segments_.length == 0 ? 0 : first_step + time * segments_.length;
    body_.Run(slots, context);
    for (const State& state : states_) std::swap(slots[state.previous], slots[state.next]);
    context.Spend(frozen::kLoopStepNanoseconds);
  }
  for (const State& state : states_)
    copy_share(buffers[state.last], slots[state.previous], state.first.bytes);
  context.segment_start = segment_start;
}

}  // namespace oarlock
