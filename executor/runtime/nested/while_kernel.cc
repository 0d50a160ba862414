#include "executor/runtime/nested/while_kernel.h"

#include <algorithm>
#include <utility>

#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

// Generated code is asked for more iterations each time, from the least to the most. So a short
// loop reserves little history, and a long one still sees Ctrl-C.
constexpr int64_t kLeastGeneratedIterations = 16;
constexpr int64_t kMostGeneratedIterations = 1024;

}  // namespace

WhileKernel::WhileKernel(const Op& op, const Op& source, const Links& links, BlockPlan body)
    : source_(source),
      block_(*op.blocks.front()),
      links_(links),
      body_(op, block_, std::move(body)) {
  const BlockPlan& plan = body_.plan();
  predicate_ = body_.table_bytes();
  arena_ = predicate_ + kAlignment;
  // A body that is invalid for its shapes has no results.
  for (int i = 0; i < links.states; ++i) {
    const int next = links.errors.front() ? plan.param_slots[i] : plan.result_slots[i];
    states_.push_back({plan.param_slots[i], next, arena_,
                       next == plan.param_slots[i] && links.generated.code == nullptr &&
                           UpdatesOnlyRows(plan, i)});
    if (next != plan.param_slots[i]) arena_ += RoundUp(links.outputs[i].bytes, kAlignment);
  }
  needs_ = body_.needs();
  needs_.workspace_bytes = arena_ + body_.arena_bytes();
  iteration_nanoseconds_ = needs_.nanoseconds;
  if (links.generated.code != nullptr) needs_.code_bytes = links.generated.code->code_bytes();
  needs_.nanoseconds *= frozen::kLikelyIterations;
  needs_.flops = 0;  // The count depends on the data.
  needs_.waits = true;
}

void WhileKernel::Run(const Buffers& buffers, KernelContext& context) const {
  RunContext inner = static_cast<RunContext&>(context).Nested();
  std::byte* const frame = context.workspace;
  std::vector<std::byte*> spare;
  std::byte** const slots = body_.Enter(buffers, frame, frame + arena_, inner, spare);
  const bool goes_back = source_.def == ops::kWhileGrad;
  if (!goes_back && !links_.errors.front())
    slots[body_.plan().result_slots.back()] = frame + predicate_;
  const auto copy = [&](std::byte* to, const std::byte* from, size_t state) {
    if (to != from && links_.outputs[state].bytes > 0)
      inner.Copy(to, from, links_.outputs[state].bytes);
  };

  for (size_t i = 0; i < states_.size(); ++i) {
    slots[states_[i].next] = frame + states_[i].second_copy;
    slots[states_[i].previous] = AddressOf(links_.outputs[i], buffers);
    copy(slots[states_[i].previous], AddressOf(links_.inputs[i + 1], buffers), i);
  }
  goes_back ? GoBack(buffers, slots, inner) : GoForward(buffers, slots, inner);
  for (size_t i = 0; i < states_.size(); ++i)
    copy(AddressOf(links_.outputs[i], buffers), slots[states_[i].previous], i);
}

void WhileKernel::GoForward(const Buffers& buffers, std::byte** slots, RunContext& context) const {
  const bool keeps_history = links_.outputs.size() > states_.size();
  HistoryWriter history;
  bool goes_on = context.ReadScalar<uint8_t>(AddressOf(links_.inputs.front(), buffers)) != 0;
  int64_t most = kLeastGeneratedIterations;
  for (int64_t iteration = 0; goes_on; ++iteration) {
    while (links_.generated.code != nullptr && goes_on) {
      const int64_t ran = RunCodeForward(buffers, slots, most, goes_on,
                                         keeps_history ? &history : nullptr, context);
      iteration += ran;
      const bool ran_all = ran == most;
      most = ran_all ? std::min(2 * most, kMostGeneratedIterations) : kLeastGeneratedIterations;
      if (!ran_all) break;
    }
    if (!goes_on) break;
    for (size_t i = 0; keeps_history && i < states_.size(); ++i)
      history.Append(*block_.params[i], slots[states_[i].previous], states_[i].by_rows, context);
    context.undo = history.undo();
    RunBody(iteration, slots, context);
    history.EndIteration();
    goes_on = context.ReadScalar<uint8_t>(slots[body_.plan().result_slots.back()]) != 0;
    SwapStates(slots);
  }
  if (keeps_history) history.Finish(AddressOf(links_.outputs.back(), buffers), context);
}

// Runs a while_grad. The body's params after its own states receive the forward loop's states from
// the history.
void WhileKernel::GoBack(const Buffers& buffers, std::byte** slots, RunContext& context) const {
  const size_t own = states_.size();
  HistoryReader history(AddressOf(links_.inputs.front(), buffers), block_.params.size() - own,
                        source_, context);
  while (history.GoBack()) {
    LoopCode::Cursors sequences;
    for (size_t i = own; i < block_.params.size(); ++i) {
      const Tensor& forward = history.state(i - own);
      if (forward.type() != TensorType(*block_.params[i])) throw ForeignHistory(source_);
      slots[body_.plan().param_slots[i]] = forward.data();
      sequences.push_back({forward.data(), -forward.type().Bytes()});
    }
    if (links_.generated.code != nullptr && history.stacked_before() > 0) {
      const int64_t ran = RunCode(buffers, slots, sequences, history.stacked_before() + 1, context);
      history.Skip(std::max<int64_t>(ran - 1, 0));
      if (ran > 0) continue;
    }
    RunBody(history.iteration(), slots, context);
    SwapStates(slots);
  }
}

int64_t WhileKernel::RunCode(const Buffers& buffers, std::byte* const* slots,
                             const LoopCode::Cursors& cursors, int64_t most,
                             RunContext& context) const {
  LoopCode::Cursors all;
  for (const State& state : states_) all.push_back({slots[state.previous]});
  all.insert(all.end(), cursors.begin(), cursors.end());
  for (const int buffer : links_.generated.outer_buffers) all.push_back({buffers[buffer]});
  const int64_t ran = links_.generated.code->Run(all, most);
  context.Spend(iteration_nanoseconds_ * static_cast<double>(ran));
  return ran;
}

int64_t WhileKernel::RunCodeForward(const Buffers& buffers, std::byte* const* slots, int64_t most,
                                    bool& goes_on, HistoryWriter* history,
                                    RunContext& context) const {
  LoopCode::Cursors cursors = {{reinterpret_cast<std::byte*>(&goes_on)}};
  std::vector<Tensor> stacks;
  for (size_t i = 0; history != nullptr && i < states_.size(); ++i) {
    const TensorType& type = *block_.params[i];
    stacks.emplace_back(TensorType{type.dtype, type.shape.Prepend(most)});
    cursors.push_back({stacks.back().data(), type.Bytes()});
  }
  const int64_t ran = RunCode(buffers, slots, cursors, most, context);
  if (history != nullptr && ran > 0) history->AppendStacks(std::move(stacks), ran);
  return ran;
}

void WhileKernel::RunBody(int64_t iteration, std::byte** slots, RunContext& context) const {
  if (links_.errors.front()) std::rethrow_exception(links_.errors.front());
  context.step = iteration;
  body_.Run(slots, context);
  context.Spend(frozen::kLoopStepNanoseconds);
}

void WhileKernel::SwapStates(std::byte** slots) const {
  for (const State& state : states_) std::swap(slots[state.previous], slots[state.next]);
}

}  // namespace oarlock
