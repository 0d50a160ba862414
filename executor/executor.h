// Runs programs.
//
//   Executor executor;
//   Scope scope;
//   executor.Run(startup, scope);
//   Tensor loss = executor.Run(main, scope, {{"x", x}, {"y", y}}, {"loss"})[0];
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "executor/strategy.h"
#include "framework/place.h"
#include "framework/program.h"
#include "framework/scope.h"

namespace oarlock {

class Frame;
class Plan;
struct PlanKey;
class Profiler;
class RunStore;
class Stream;
class ThreadPool;

using Feeds = std::vector<std::pair<std::string, Tensor>>;
using Fetches = std::vector<std::string>;

struct RunOptions {
  BuildStrategy strategy = {};
  // Called on the running thread about every 50 ms until the first write to a persistable. It
  // throws to stop the run, which then changes nothing.
  std::function<void()> poll = {};
  // Called once the program is no longer read, before the work starts.
  std::function<void()> on_start = {};
  Profiler* profiler = nullptr;
};

// One thread at a time may use an executor. Any number of executors may run at once.
class Executor {
 public:
  // By default FLAGS_num_threads, or else the CPUs that this process may use. It gets no more than
  // those CPUs or 16, whichever is more. A GPU takes one thread, and is first touched by Open or by
  // a run.
  explicit Executor(Place place = {}, int threads = 0);
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor();

  // A run that throws leaves every persistable as it was.
  std::vector<Tensor> Run(const Program& program, Scope& scope, const Feeds& feeds = {},
                          const Fetches& fetches = {}, const RunOptions& options = {});

  // The plan that Run would follow; see explain.h. Only sizes that depend on data are computed, and
  // the effects that come before them happen.
  std::shared_ptr<const Plan> PlanFor(const Program& program, Scope& scope, const Feeds& feeds,
                                      const Fetches& fetches, const BuildStrategy& strategy = {});
  // The same, with the other options of a run for computing those sizes.
  std::shared_ptr<const Plan> PlanAsRun(const Program& program, Scope& scope, const Feeds& feeds,
                                        const Fetches& fetches, const RunOptions& options);

  // Fails if the place has no device that works.
  void Open();
  int threads() const;
  size_t cached_plans() const;
  // Gives back the plans and the arena.
  void Clear();

 private:
  void Match(const Program& program, const Feeds& feeds, const Fetches& fetches,
             const BuildStrategy& strategy);
  Frame& LastStretch(Scope& scope, RunStore& store, const RunOptions& options);
  Frame& FindFrame();
  std::vector<Tensor> RunFrame(Frame& frame, Scope& scope, RunStore& store,
                               const RunOptions& options);

  Device device_;
  std::unique_ptr<ThreadPool> pool_;
  std::unique_ptr<Stream> stream_;            // Null on the CPU.
  std::list<std::unique_ptr<Frame>> frames_;  // The most recently used first.
  std::shared_ptr<std::byte> memory_;         // All frames take turns in it.
  int64_t memory_bytes_ = 0;
  // Of the current run. They are members so that a warm run allocates nothing for them.
  std::unique_ptr<PlanKey> key_;
  std::vector<const Tensor*> feeds_;
};

}  // namespace oarlock
