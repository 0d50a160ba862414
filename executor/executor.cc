#include "executor/executor.h"

#include <algorithm>

#include "executor/distributed/join.h"
#include "executor/frame.h"
#include "framework/run_store.h"
#include "operators/distributed/collectives.h"
#include "operators/distributed/communicator.h"

namespace oarlock {
namespace {

constexpr size_t kMaxCachedPlans = 64;
constexpr int kMaxThreads = 1024;
// Threads beyond the CPUs only take turns, and cut the work into worse pieces. So many are allowed
// on any machine, so that a small one can test what a large one does.
constexpr int kThreadsOnAnyMachine = 16;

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
  if (!Compatible(*var, value.type())) {
    Fail(var->dtype == value.dtype() ? ErrorKind::kValue : ErrorKind::kType, "the input '", name,
         "' must be ", TensorType(*var), ", but it was fed ", value.type());
  }
}

// The other ranks would wait for this one, or take its next run for this.
void TellOtherRanks(const Program& program, const char* reason) {
  if (distributed::WorldSize() > 1 && distributed::HasCollectives(program))
    distributed::CurrentCommunicator()->Abandon(reason);
}

}  // namespace

Executor::Executor(Place place, int threads)
    : device_(place.device),
      pool_(std::make_unique<ThreadPool>(ChooseThreads(threads, device_))),
      stream_(device_ == Device::kCpu ? nullptr : BackendOf(device_).MakeStream(place.index)),
      key_(std::make_unique<PlanKey>()) {}

Executor::~Executor() = default;

void Executor::Open() {
  if (stream_ != nullptr) stream_->Open();
}

int Executor::threads() const { return pool_->threads(); }
size_t Executor::cached_plans() const { return frames_.size(); }

void Executor::Clear() {
  frames_.clear();
  memory_.reset();
  memory_bytes_ = 0;
  key_->pruned.reset();
  if (stream_ != nullptr) stream_->Trim();
}

// Checks a run's arguments, and makes its key.
void Executor::Match(const Program& program, const Feeds& feeds, const Fetches& fetches,
                     const BuildStrategy& strategy) {
  for (const auto& [name, value] : feeds) CheckFeed(program, name, value);
  const auto same = std::find_if(frames_.begin(), frames_.end(), [&](const auto& frame) {
    const PrunedProgram& pruned = *frame->plan().key().pruned;
    return pruned.version == program.version() && pruned.fetches == fetches;
  });
  key_->pruned = same != frames_.end() ? (*same)->plan().key().pruned
                                       : std::make_shared<PrunedProgram>(program, fetches);
  key_->strategy = strategy;
  key_->strategy.device = device_;
  const Flags flags = CurrentFlags();
  key_->isa = flags.cpu_isa;
  key_->check_finite = flags.check_nan_inf;
  key_->sizes.clear();
  key_->ops_done = 0;
  key_->feed_shapes.resize(key_->pruned->feeds.size());
  feeds_.clear();
  for (const Var* var : key_->pruned->feeds) {
    const auto fed = std::find_if(feeds.begin(), feeds.end(),
                                  [&](const auto& feed) { return feed.first == var->name; });
    if (fed == feeds.end()) {
      Fail(ErrorKind::kValue, "the input '", var->name, "' must be fed ", TensorType(*var),
           ", but the feeds are ", feeds.empty() ? "none" : Join(feeds, [](const auto& feed) {
             return Str("'", feed.first, "'");
           }));
    }
    key_->feed_shapes[feeds_.size()] = fed->second.shape();
    feeds_.push_back(&fed->second);
  }
}

Frame& Executor::FindFrame() {
  const auto found = std::find_if(frames_.begin(), frames_.end(),
                                  [&](const auto& frame) { return frame->plan().key() == *key_; });
  if (found != frames_.end()) {
    frames_.splice(frames_.begin(), frames_, found);
  } else {
    PrepareToThrow();
    auto plan = std::make_shared<const Plan>(*key_, threads());
    frames_.push_front(stream_ != nullptr ? stream_->MakeFrame(plan)
                                          : std::make_unique<Frame>(plan));
    if (frames_.size() > kMaxCachedPlans) frames_.pop_back();
  }
  return *frames_.front();
}

std::vector<Tensor> Executor::RunFrame(Frame& frame, Scope& scope, RunStore& store,
                                       const RunOptions& options) {
  if (const int64_t bytes = frame.bytes(); bytes > memory_bytes_ || memory_ == nullptr) {
    memory_.reset();
    memory_bytes_ = 0;
    memory_ = stream_ != nullptr ? stream_->Allocate(bytes) : Allocate(bytes);
    memory_bytes_ = bytes;
  }
  return frame.Run(feeds_, scope, memory_.get(), *pool_, store, options.poll, options.profiler);
}

Frame& Executor::LastStretch(Scope& scope, RunStore& store, const RunOptions& options) {
  while (true) {
    Frame& frame = FindFrame();
    if (!frame.plan().computes_sizes) return frame;
    key_->sizes.push_back(RunFrame(frame, scope, store, options).front());
    key_->ops_done = frame.plan().ops_done;
  }
}

std::vector<Tensor> Executor::Run(const Program& program, Scope& scope, const Feeds& feeds,
                                  const Fetches& fetches, const RunOptions& options) {
  const Program* running = &program;
  try {
    Match(program, feeds, fetches, options.strategy);
    running = key_->pruned->program.get();
    if (options.on_start) options.on_start();
    RunStore store;
    return RunFrame(LastStretch(scope, store, options), scope, store, options);
  } catch (const Error& error) {
    TellOtherRanks(*running, error.what());
    throw;
  } catch (const std::exception&) {
    TellOtherRanks(*running, "its run was interrupted");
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
  Match(program, feeds, fetches, options.strategy);
  if (options.on_start) options.on_start();
  RunStore store;
  return LastStretch(scope, store, options).shared_plan();
}

}  // namespace oarlock
