#include "executor/executor.h"

#include <algorithm>
#include <list>
#include <tuple>

#include "executor/device.h"
#include "executor/distributed/join.h"
#include "executor/runtime/first_values.h"
#include "executor/runtime/frame.h"
#include "executor/runtime/result_memory.h"
#include "executor/runtime/staged_run.h"
#include "executor/runtime/thread_pool.h"
#include "framework/bools.h"
#include "framework/float_conversion.h"
#include "framework/log.h"
#include "framework/passes/masks.h"
#include "framework/platform/fork.h"
#include "framework/platform/usable_cpus.h"
#include "framework/run_store.h"
#include "operators/distributed/collectives.h"
#include "operators/distributed/communicator.h"

namespace oarlock {
namespace {

constexpr int kMaxThreads = 1024;
// Threads beyond the number of CPUs only split the work into worse pieces. Plans for this many are
// still allowed on any machine, so that a small one can test what a large one does.
constexpr int kThreadsOnAnyMachine = 64;

int ChooseThreads(int64_t threads, Device device) {
  if (threads == 0) threads = CurrentFlags().num_threads;
  Require(threads >= 0 && threads <= kMaxThreads, "the number of threads must be from 1 to ",
          kMaxThreads, ", not ", threads);
  if (device != Device::kCpu) return 1;
  if (threads == 0) return distributed::DefaultThreads();
  if (threads <= kThreadsOnAnyMachine) return static_cast<int>(threads);
  return std::clamp(UsableCpus(), kThreadsOnAnyMachine, static_cast<int>(threads));
}

void CheckFeed(const Program& program, const std::string& name, const Tensor& value) {
  const Var* var = program.FindVar(name);
  if (var == nullptr || !var->is_data) {
    std::vector<std::string> inputs;
    for (const auto& other : program.vars()) {
      if (other->is_data) inputs.push_back(Str("'", other->name, "' of ", TensorType(*other)));
    }
    Fail(ErrorKind::kValue, "the feed '", name, "' is not an input of the program, which takes ",
         inputs.empty() ? "none" : Join(inputs));
  }
  Require(static_cast<bool>(value), "the feed '", name, "' is no tensor");
  const bool is_of_type = AreInterchangeable(value.dtype(), var->dtype);
  if (!is_of_type || !Compatible(var->shape, value.shape())) {
    Fail(is_of_type ? ErrorKind::kValue : ErrorKind::kType, "the input '", name, "' must be ",
         TensorType(*var), ", but it was fed ", value.type());
  }
}

// Reports a failed run to the other ranks. Otherwise they would wait for this rank, or mistake its
// next run for the failed one.
void TellOtherRanks(const Program& program, const char* reason) {
  if (distributed::WorldSize() > 1 && distributed::HasCollectives(program))
    distributed::CurrentCommunicator()->Abandon(reason);
}

}  // namespace

Target CurrentTarget(Device device) {
  const Flags flags = CurrentFlags();
  return {device, flags.isa(), flags.jit};
}

// The executor's mutable state.
struct Executor::State {
  PlanCache plans;
  std::shared_ptr<std::byte> memory;  // Shared by all frames, since one runs at a time.
  int64_t memory_bytes = 0;
  ResultMemory results;
  // These belong to the current run. They are members so that a warm run allocates nothing for
  // them.
  PlanKey key;
  std::vector<const Tensor*> feeds;
  std::list<Tensor> normalized_feeds;
};

// Marks the executor as in use during a call. If a fork happened in the middle of a call, the child
// can neither use nor destroy the half-changed state, so it leaks that and starts with a new one.
class Executor::InUse {
 public:
  explicit InUse(Executor& executor) : executor_(executor) {
    if (executor.in_use_.value_or(ForkGeneration()) != ForkGeneration())
      std::ignore = std::exchange(executor.state_, std::make_unique<State>()).release();
    executor.in_use_ = ForkGeneration();
  }
  InUse(const InUse&) = delete;
  InUse& operator=(const InUse&) = delete;
  ~InUse() { executor_.in_use_.reset(); }

 private:
  Executor& executor_;
};

Executor::Executor(Place place, int threads)
    : device_(place.device),
      team_(std::make_unique<Team>(ChooseThreads(threads, device_))),
      stream_(BackendOf(device_).MakeStream(place.index)),
      state_(std::make_unique<State>()) {}

Executor::~Executor() {
  if (in_use_) std::ignore = state_.release();
}

void Executor::Open() {
  if (stream_ != nullptr) stream_->Open();
}

int Executor::threads() const { return team_->threads(); }
size_t Executor::cached_plans() const { return state_->plans.size(); }

void Executor::Clear() {
  const InUse in_use(*this);
  state_ = std::make_unique<State>();
  if (stream_ != nullptr) stream_->Trim();
}

// Checks a run's arguments, and makes its key.
void Executor::Match(const Program& program, const Feeds& feeds, const Fetches& fetches,
                     const BuildStrategy& strategy) {
  for (const auto& [name, value] : feeds) CheckFeed(program, name, value);
  state_->plans.BeginRun();
  state_->key.pruned = state_->plans.Pruned(program, fetches);
  state_->key.threads = threads();
  state_->key.strategy = strategy;
  const Flags flags = CurrentFlags();
  state_->key.spec.target = {device_, flags.isa(), flags.jit};
  state_->key.spec.check_finite = flags.check_nan_inf;
  BindFeeds(feeds);
}

// Picks the feeds that the key's program needs.
void Executor::BindFeeds(const Feeds& feeds) {
  const std::vector<const Var*>& needed = state_->key.pruned->analysis.feeds();
  state_->key.spec.feed_shapes.resize(needed.size());
  state_->feeds.clear();
  state_->normalized_feeds.clear();
  for (const Var* var : needed) {
    const auto fed = std::find_if(feeds.begin(), feeds.end(),
                                  [&](const auto& feed) { return feed.first == var->name; });
    if (fed == feeds.end()) {
      Fail(ErrorKind::kValue, "the input '", var->name, "' must be fed ", TensorType(*var),
           ", but the feeds are ", feeds.empty() ? "none" : Join(feeds, [](const auto& feed) {
             return Str("'", feed.first, "'");
           }));
    }
    state_->key.spec.feed_shapes[state_->feeds.size()] = fed->second.shape();
    const Tensor* value = &fed->second;
    if (HasOddBools(*value) || value->dtype() != var->dtype)
      value =
          &state_->normalized_feeds.emplace_back(ConvertFloats(WithPlainBools(*value), var->dtype));
    state_->feeds.push_back(value);
  }
  const PrunedProgram& pruned = *state_->key.pruned;
  const auto ignores = [](const Tensor* fed) { return HoldsIgnoredLabel(*fed); };
  state_->key.spec.keeps_zeros =
      pruned.can_keep_zeros &&
      (pruned.ignores_labels || std::ranges::any_of(state_->feeds, ignores));
}

// The stages of one run.
class Executor::Stages final : public StagedRun {
 public:
  Stages(Executor& executor, Scope& scope, const RunOptions& options)
      : StagedRun(executor.state_->plans),
        executor_(executor),
        state_(*executor.state_),
        scope_(scope),
        options_(options) {}

  std::vector<Tensor> Run(const std::shared_ptr<const Plan>& plan) {
    Stream* const stream = executor_.stream_.get();
    std::shared_ptr<Frame>& cached = state_.plans.FrameOf(*plan);
    if (cached == nullptr)
      cached = stream != nullptr ? stream->MakeFrame(plan) : std::make_unique<Frame>(plan);
    Frame& frame = *cached;
    if (frame.bytes() > state_.memory_bytes || state_.memory == nullptr) {
      // A decoder needs a little more for each token. Spare pages on the host cost nothing.
      const int64_t before = std::exchange(state_.memory_bytes, 0);
      const int64_t bytes = std::max(frame.bytes(), stream != nullptr ? 0 : before + before / 4);
      state_.memory.reset();
      state_.memory = stream != nullptr ? stream->Allocate(bytes) : Allocate(bytes);
      state_.memory_bytes = bytes;
    }
    state_.feeds.resize(plan->feeds.size() - plan->takes.size());
    for (const int number : plan->takes) state_.feeds.push_back(&Handed(number));
    state_.results.BeginRun();
    return frame.Run(state_.feeds, scope_, state_.memory.get(),
                     {*executor_.team_, store_, state_.plans, state_.results}, options_.poll,
                     options_.profiler);
  }

 private:
  std::vector<Tensor> RunEarlyStage(const std::shared_ptr<const Plan>& plan) override {
    return Run(plan);
  }

  void BeforePlanning() override {
    PrepareToThrow();
    RefreshLogThreshold();
  }

  Executor& executor_;
  State& state_;
  Scope& scope_;
  const RunOptions& options_;
  RunStore store_;
};

std::vector<Tensor> Executor::Run(const Program& program, Scope& scope, const Feeds& feeds,
                                  const Fetches& fetches, const RunOptions& options) {
  const InUse in_use(*this);
  std::shared_ptr<const PrunedProgram> pruned;
  const auto running = [&]() -> const Program& { return pruned ? *pruned->program : program; };
  try {
    Match(program, feeds, fetches, options.strategy);
    pruned = state_->key.pruned;
    if (options.on_start) options.on_start();
    const Claim claim(scope, pruned->uses, options.poll);
    if (auto rest = SkipUserSetValues(*pruned, scope)) {
      state_->key.pruned = std::move(rest);
      BindFeeds(feeds);
    }
    Stages stages(*this, scope, options);
    std::vector<Tensor> fetched = stages.Run(stages.ToLastStage(state_->key));
    NoteStarted(*pruned, scope);
    return fetched;
  } catch (const Error& error) {
    TellOtherRanks(running(), error.what());
    throw;
  } catch (const std::exception&) {
    TellOtherRanks(running(), "its run was interrupted");
    throw;
  }
}

std::shared_ptr<const Plan> Executor::PlanFor(const Program& program, Scope& scope,
                                              const Feeds& feeds, const Fetches& fetches,
                                              const BuildStrategy& strategy) {
  return PlanAsRun(program, scope, feeds, fetches, {strategy});
}

std::shared_ptr<const Plan> Executor::PlanAsRun(const Program& program, Scope& scope,
                                                const Feeds& feeds, const Fetches& fetches,
                                                const RunOptions& options) {
  const InUse in_use(*this);
  Match(program, feeds, fetches, options.strategy);
  if (options.on_start) options.on_start();
  const Uses reads{state_->key.pruned->uses.all};
  const Claim claim(scope, reads, options.poll);
  return Stages(*this, scope, options).ToLastStage(state_->key);
}

}  // namespace oarlock
