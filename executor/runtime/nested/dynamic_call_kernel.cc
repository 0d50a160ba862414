#include "executor/runtime/nested/dynamic_call_kernel.h"

#include <algorithm>
#include <array>
#include <utility>

#include "executor/runtime/nested/branch_kernel.h"
#include "executor/runtime/nested/history.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "framework/run_store.h"

namespace oarlock {
namespace {

// The iterations of a loop whose shapes may change. A state that the body updates in place has one
// buffer, and any other alternates between two.
class Iterations {
 public:
  Iterations(const Subroutine& block, std::vector<TensorType> params, std::byte** arguments,
             GrowingBuffer frame, RunContext& context)
      : types(std::move(params)),
        arguments_(arguments),
        context_(context),
        caller_(block, arguments, std::move(frame), context),
        states_(block.closure().states),
        results_(block.closure().block->results.size()) {}

  // Returns the address of the body's last result. `history`, if not null, gets the old states.
  std::byte* Run(int64_t iteration, HistoryWriter* history) {
    const Plan& plan = caller_.Prepare(types, iteration);
    const BlockPlan& body = plan.root().plan();
    for (size_t i = 0; i < states_.size(); ++i) {
      const bool in_place = body.result_slots[i] == body.param_slots[i];
      results_[i] = in_place ? Own(i) : Spare(i).Reserve(plan.fetches[i].type.Bytes(), context_);
      if (history != nullptr)
        history->Append(types[i], arguments_[i], in_place && UpdatesOnlyRows(body, i), context_);
    }
    if (results_.size() > states_.size()) results_.back() = predicate_.Reserve(1, context_);
    caller_.Finish(results_, history != nullptr ? history->undo() : nullptr);
    if (history != nullptr) history->EndIteration();
    for (size_t i = 0; i < states_.size(); ++i) {
      types[i] = plan.fetches[i].type;
      arguments_[i] = results_[i];
    }
    return results_.back();
  }

  std::vector<TensorType> types;  // Of the params.

 private:
  GrowingBuffer& Spare(size_t state) {
    return states_[state][states_[state][0].data() == arguments_[state] ? 1 : 0];
  }

  // The state's address, after copying it if it still lies in the op's input.
  std::byte* Own(size_t state) {
    std::byte*& address = arguments_[state];
    if (address != nullptr && std::ranges::count(states_[state], address, &GrowingBuffer::data) > 0)
      return address;
    const int64_t bytes = types[state].Bytes();
    std::byte* const copy = Spare(state).Reserve(bytes, context_);
    if (bytes > 0) context_.Copy(copy, address, bytes);
    return address = copy;
  }

  std::byte** arguments_;
  RunContext& context_;
  SubroutineCaller caller_;
  std::vector<std::array<GrowingBuffer, 2>> states_;
  GrowingBuffer predicate_;
  std::vector<std::byte*> results_;
};

}  // namespace

DynamicCallKernel::DynamicCallKernel(const Links& links, std::shared_ptr<const Subroutines> blocks)
    : links_(links), call_(*links.dynamic), blocks_(std::move(blocks)) {
  size_t next = call_.op->inputs.size();
  for (const Subroutine& block : *blocks_) {
    captures_.push_back(next);
    for (const auto& capture : block.closure().captures) next += capture.value.known ? 0 : 1;
    const Plan* first = block.first().get();
    if (first == nullptr) continue;
    frame_bytes_ = std::max(frame_bytes_, SubroutineFrameBytes(*first));
    needs_.nanoseconds = std::max(needs_.nanoseconds, first->root().plan().needs.nanoseconds);
  }
  captures_.push_back(next);
  if (call_.op->def != ops::kCond) needs_.nanoseconds *= frozen::kLikelyIterations;
  needs_.uses_threads = true;  // What is planned during the run may be work of any size.
  needs_.waits = true;
  frame_ = RoundUp(std::ssize(links.inputs) * int64_t{sizeof(std::byte*)}, kAlignment);
  needs_.workspace_bytes = frame_ + frame_bytes_;
}

void DynamicCallKernel::Run(const Buffers& buffers, KernelContext& context) const {
  auto& own = static_cast<RunContext&>(context);
  call_.op->def == ops::kCond ? Choose(buffers, own) : Repeat(buffers, own);
}

// The addresses of a block's params and captures.
std::byte** DynamicCallKernel::Arguments(size_t block, const Buffers& buffers,
                                         const RunContext& context,
                                         std::vector<std::byte*>& spare) const {
  std::byte** const arguments =
      context.AddressTable(context.workspace, links_.inputs.size(), spare);
  std::byte** next = arguments;
  for (size_t i = 1; i < captures_.front(); ++i) *next++ = AddressOf(links_.inputs[i], buffers);
  for (size_t i = captures_[block]; i < captures_[block + 1]; ++i)
    *next++ = AddressOf(links_.inputs[i], buffers);
  return arguments;
}

// Copies the results into the call's outputs, or into the run's store if their shapes depend on
// data.
void DynamicCallKernel::Deliver(std::span<const TensorType> types, std::byte* const* addresses,
                                const Buffers& buffers, const RunContext& context) const {
  if (call_.outputs) {
    if (!std::ranges::equal(types, *call_.outputs))
      throw Blame({ErrorKind::kValue, "its results do not have the shapes that it declares"},
                  *call_.op);
    for (size_t i = 0; i < types.size(); ++i) {
      if (types[i].Bytes() > 0)
        context.Copy(AddressOf(links_.outputs[i], buffers), addresses[i], types[i].Bytes());
    }
    return;
  }
  std::vector<Tensor> tensors;
  tensors.reserve(types.size());
  for (size_t i = 0; i < types.size(); ++i) tensors.push_back(context.Read(types[i], addresses[i]));
  const int64_t key = call_.op->id;
  context.store->Put(key, std::move(tensors));
  context.Write(AddressOf(links_.outputs.front(), buffers), &key, sizeof(key));
}

void DynamicCallKernel::Choose(const Buffers& buffers, RunContext& context) const {
  const size_t index = ChosenBranch(links_.inputs.front(), blocks_->size(), buffers, context);
  std::vector<std::byte*> spare;
  SubroutineCaller caller((*blocks_)[index], Arguments(index, buffers, context, spare),
                          {context.workspace + frame_, frame_bytes_}, context);
  const Plan& plan = caller.Prepare({}, context.step);
  std::vector<TensorType> types;
  std::vector<std::byte*> addresses;
  std::vector<GrowingBuffer> results(plan.fetches.size());
  for (size_t i = 0; i < results.size(); ++i)
    addresses.push_back(
        results[i].Reserve(types.emplace_back(plan.fetches[i].type).Bytes(), context));
  caller.Finish(addresses);
  Deliver(types, addresses.data(), buffers, context);
}

void DynamicCallKernel::Repeat(const Buffers& buffers, RunContext& context) const {
  const Op& op = *call_.op;
  const size_t states = op.states();
  std::vector<std::byte*> spare;
  std::byte** const arguments = Arguments(0, buffers, context, spare);
  Iterations iterations(blocks_->front(), call_.params, arguments,
                        {context.workspace + frame_, frame_bytes_}, context);
  std::vector<TensorType>& types = iterations.types;

  const std::byte* const first_input = AddressOf(links_.inputs.front(), buffers);
  GrowingBuffer key;  // Of the history.
  if (op.def == ops::kWhileGrad) {
    HistoryReader history(first_input, types.size() - states, op, context);
    while (history.GoBack()) {
      for (size_t i = states; i < types.size(); ++i) {
        const Tensor& forward = history.state(i - states);
        if (forward.dtype() != types[i].dtype || forward.type().rank() != types[i].rank())
          throw ForeignHistory(op);
        types[i] = forward.type();
        arguments[i] = forward.data();
      }
      iterations.Run(history.iteration(), nullptr);
    }
    types.resize(states);
  } else {
    HistoryWriter writer;
    HistoryWriter* const history = op.outputs.size() > states ? &writer : nullptr;
    bool goes_on = context.ReadScalar<uint8_t>(first_input) != 0;
    for (int64_t iteration = 0; goes_on; ++iteration)
      goes_on = context.ReadScalar<uint8_t>(iterations.Run(iteration, history)) != 0;
    if (history != nullptr) {
      arguments[states] = key.Reserve(sizeof(int64_t), context);
      history->Finish(key.data(), context);
      types.push_back({DType::kInt64, {}});
    }
  }
  Deliver(types, arguments, buffers, context);
}

}  // namespace oarlock
