#include "executor/subroutine.h"

#include <algorithm>
#include <utility>

namespace oarlock {
namespace {

// A loop meets its shapes in the same order in every run, so a full cache keeps what it has: one
// that dropped the oldest would never hit.
constexpr size_t kMaxVariants = 1024;
// Setting up a frame.
constexpr double kCallNanoseconds = 50;

std::vector<TensorType> TypesOf(const std::vector<Plan::Binding>& bindings) {
  std::vector<TensorType> types;
  types.reserve(bindings.size());
  for (const Plan::Binding& binding : bindings) types.push_back(binding.type);
  return types;
}

}  // namespace

std::byte* Room::Reserve(int64_t bytes, const RunContext& context) {
  if (bytes > bytes_) {
    const int64_t grown = std::max(bytes, 2 * bytes_);
    heap_ = context.Allocate(grown);
    data_ = heap_.get();
    bytes_ = grown;
  }
  return data_;
}

Packing::Packing(std::vector<TensorType> types) : types(std::move(types)) {
  for (const TensorType& type : this->types) {
    offsets.push_back(bytes);
    bytes += RoundUp(type.Bytes(), kAlignment);
  }
}

Subroutine::Variant::Variant(PlanKey key, int threads)
    : plan(std::move(key), threads),
      results(TypesOf(plan.fetches)),
      scratch(
          RoundUp(std::ssize(plan.root().plan().slots) * int64_t{sizeof(std::byte*)}, kAlignment)),
      arena(scratch + plan.scratch_stride() * threads),  // Any worker may be the caller.
      frame_bytes(arena + RoundUp(plan.root().plan().arena_bytes, kAlignment)) {}

bool Subroutine::Variant::Takes(std::span<const TensorType> params) const {
  return std::ranges::equal(plan.key().feed_shapes, params, {}, {}, &TensorType::shape);
}

Subroutine::Subroutine(Closure closure, std::span<const TensorType> params,
                       const LowerRequest& outer)
    : closure_(std::move(closure)),
      key_{.strategy = outer.strategy,
           .check_finite = outer.check_finite,
           .closure = &closure_,
           .smallest_blocks = outer.smallest_blocks},
      threads_(outer.threads) {
  // Its frame counts towards the budget of the plan around it.
  key_.strategy.recompute = outer.strategy.policy();
  key_.strategy.memory_budget.reset();
  try {
    first_ = For(params);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kMemory) throw;  // The next try may have enough.
    misfit_ = std::current_exception();
  }
}

Subroutine::Handle Subroutine::For(std::span<const TensorType> params) const {
  if (first_ != nullptr && first_->Takes(params)) return first_;
  PlanKey key = key_;
  for (const TensorType& param : params) key.feed_shapes.push_back(param.shape);
  return Find(std::move(key));
}

Subroutine::Handle Subroutine::Find(PlanKey key) const {
  Ints numbers;
  for (const Shape& shape : key.feed_shapes)
    numbers.insert(numbers.end(), shape.begin(), shape.end());
  for (const Tensor& sizes : key.sizes) {
    numbers.push_back(sizes.size());
    for (int64_t i = 0; i < sizes.size(); ++i) numbers.push_back(sizes.At<int64_t>(i));
  }
  const std::lock_guard lock(mutex_);
  if (const auto found = variants_.find(numbers); found != variants_.end()) return found->second;
  Handle variant = std::make_shared<Variant>(std::move(key), threads_);
  if (variants_.size() < kMaxVariants) variants_.emplace(std::move(numbers), variant);
  return variant;
}

Subroutine::Handle Subroutine::Run(Handle variant, std::byte* const* arguments, Room& frame,
                                   Room& results, int64_t step, RunContext& caller) const {
  Stream* const stream = caller.run.stream;
  std::vector<std::byte*> spare;
  while (true) {
    const Plan& plan = variant->plan;
    const BlockPlan& block = plan.root().plan();
    std::byte* const memory = frame.Reserve(variant->frame_bytes, caller);
    std::byte* const packed = results.Reserve(variant->results.bytes, caller);
    std::byte** const slots = caller.AddressTable(memory, block.slots.size(), spare);
    slots[0] = memory + variant->arena;
    for (size_t i = 1; i < block.slots.size(); ++i) {
      const Tensor& known = block.slots[i]->known;
      slots[i] = stream != nullptr && known ? stream->Constant(known) : known.data();
    }
    for (size_t i = 0; i < plan.feeds.size(); ++i) slots[plan.feeds[i].slot] = arguments[i];
    for (size_t i = 0; i < plan.fetches.size(); ++i)
      slots[plan.fetches[i].slot] = packed + variant->results.offsets[i];

    // A profiler has rows only for the plans that existed when the run began.
    const PlanState state{memory + variant->scratch, plan.scratch_stride(), caller.plan.workers,
                          variant == first_ ? caller.plan.profiler : nullptr};
    RunContext context(caller.run, state, caller.worker, std::min(caller.threads, plan.threads()));
    context.step = step;
    context.segment_start = caller.segment_start;
    plan.root().Run(slots, context);
    caller.Spend(block.needs.nanoseconds + kCallNanoseconds);
    // A plan that the cache had no room for ends with this call, and its work must end first.
    if (stream != nullptr && variants_.size() == kMaxVariants) stream->Wait();
    if (!plan.computes_sizes) return variant;

    PlanKey next = plan.key();
    next.sizes.push_back(caller.Read(variant->results.types.front(), packed));
    next.ops_done = plan.ops_done;
    variant = Find(std::move(next));
    caller.Check();  // Planning is work that no estimate counts.
  }
}

}  // namespace oarlock
