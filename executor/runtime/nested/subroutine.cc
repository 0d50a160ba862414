#include "executor/runtime/nested/subroutine.h"

#include <algorithm>
#include <utility>

#include "framework/program/frozen_costs.h"

namespace oarlock {
namespace {

// A frame is the plan's slots, then each thread's scratch, and then the arena.
int64_t ScratchOffset(const Plan& plan) {
  return RoundUp(std::ssize(plan.root().plan().slots) * int64_t{sizeof(std::byte*)}, kAlignment);
}

// Any worker may be the caller, so all have scratch, however few threads the plan uses.
int64_t ArenaOffset(const Plan& plan) {
  return ScratchOffset(plan) + plan.scratch_stride() * plan.key().threads;
}

}  // namespace

std::byte* GrowingBuffer::Reserve(int64_t bytes, const RunContext& context) {
  if (bytes > bytes_) {
    const int64_t grown = std::max(bytes, 2 * bytes_);
    heap_ = context.Allocate(grown);
    data_ = heap_.get();
    bytes_ = grown;
  }
  return data_;
}

int64_t SubroutineFrameBytes(const Plan& plan) {
  return ArenaOffset(plan) + RoundUp(plan.root().plan().arena_bytes, kAlignment);
}

Subroutine::Subroutine(std::shared_ptr<const Closure> closure, std::span<const TensorType> params,
                       const PlanKey& outer)
    : key_{outer.pruned,
           std::move(closure),
           outer.strategy,
           outer.threads,
           {outer.spec.target, outer.spec.check_finite, outer.spec.keeps_zeros}} {
  for (const TensorType& param : params) key_.spec.feed_shapes.push_back(param.shape);
  try {
    first_ = PlanFirstStage(key_);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kMemory) throw;  // The next try may have enough.
  }
}

SubroutineCaller::SubroutineCaller(const Subroutine& block, std::byte* const* arguments,
                                   GrowingBuffer frame, RunContext& context)
    : StagedRun(context.run.plans),
      block_(block),
      arguments_(arguments),
      frame_(std::move(frame)),
      context_(context),
      key_(block.key()) {}

const Plan& SubroutineCaller::Prepare(std::span<const TensorType> params, int64_t step) {
  step_ = step;
  std::vector<Shape>& shapes = key_.spec.feed_shapes;
  if (last_ != nullptr && last_->key().previous_stage == 0 &&
      std::ranges::equal(shapes, params, {}, {}, &TensorType::shape))
    return *last_;
  std::ranges::transform(params, shapes.begin(), &TensorType::shape);
  last_ = ToLastStage(key_, shapes == block_.key().spec.feed_shapes ? block_.first() : nullptr);
  return *last_;
}

void SubroutineCaller::Finish(std::span<std::byte* const> results, UndoLog* undo) {
  RunPlan(*last_, results, undo);
}

std::vector<Tensor> SubroutineCaller::RunEarlyStage(const std::shared_ptr<const Plan>& plan) {
  std::vector<Tensor> fetched;
  std::vector<std::byte*> addresses;
  fetched.reserve(plan->fetches.size());
  addresses.reserve(plan->fetches.size());
  for (const Plan::Binding& fetch : plan->fetches) {
    addresses.push_back(
        fetched.emplace_back(Tensor::Share(fetch.type, context_.Allocate(fetch.type.Bytes())))
            .data());
  }
  RunPlan(*plan, addresses, nullptr);
  if (context_.run.stream != nullptr)
    fetched.front() = context_.Read(fetched.front().type(), addresses.front());
  return fetched;
}

void SubroutineCaller::BeforePlanning() {
  context_.Check();  // Planning is work that no estimate counts.
  // The device may still be working on a plan that the cache is about to drop.
  if (context_.run.stream != nullptr) context_.run.stream->Wait();
}

void SubroutineCaller::RunPlan(const Plan& plan, std::span<std::byte* const> results,
                               UndoLog* undo) {
  Stream* const stream = context_.run.stream;
  const BlockPlan& block = plan.root().plan();
  std::byte* const memory = frame_.Reserve(SubroutineFrameBytes(plan), context_);
  std::byte** const slots = context_.AddressTable(memory, block.slots.size(), spare_);
  slots[0] = memory + ArenaOffset(plan);
  for (size_t i = 1; i < block.slots.size(); ++i) {
    const Tensor& known = block.slots[i]->known;
    slots[i] = stream != nullptr && known ? stream->Constant(known) : known.data();
  }
  const size_t own = plan.feeds.size() - plan.takes.size();
  for (size_t i = 0; i < plan.feeds.size(); ++i)
    slots[plan.feeds[i].slot] = i < own ? arguments_[i] : Handed(plan.takes[i - own]).data();
  for (size_t i = 0; i < plan.fetches.size(); ++i) slots[plan.fetches[i].slot] = results[i];

  // A profiler has rows only for the plans that existed when the run began.
  const PlanState state{memory + ScratchOffset(plan), plan.scratch_stride(), context_.plan.workers,
                        &plan == block_.first().get() ? context_.plan.profiler : nullptr};
  RunContext inner(context_.run, state, context_.worker,
                   std::min(context_.threads, plan.threads()));
  inner.step = step_;
  inner.segment_start = context_.segment_start;
  inner.undo = undo;
  plan.root().Run(slots, inner);
  context_.Spend(block.needs.nanoseconds + frozen::kSubroutineCallNanoseconds);
}

}  // namespace oarlock
