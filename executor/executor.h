// Runs programs.
//
//   Executor executor;
//   Scope scope;
//   executor.Run(startup, scope);
//   Tensor loss = executor.Run(main, scope, {{"x", x}, {"y", y}}, {"loss"})[0];
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "executor/strategy.h"
#include "framework/place.h"
#include "framework/program.h"
#include "framework/scope.h"

namespace oarlock {

class Plan;
class Profiler;
class Stream;
class Team;

using Feeds = std::vector<std::pair<std::string, Tensor>>;
using Fetches = std::vector<std::string>;

struct RunOptions {
  BuildStrategy strategy = {};
  // Called on the running thread about every 50 ms until the first write to a persistable. It
  // throws to stop the run, which then changes nothing.
  std::function<void()> poll = {};
  // Called before the work starts, once the run no longer reads the caller's program.
  std::function<void()> on_start = {};
  Profiler* profiler = nullptr;
};

// One thread at a time may use an executor. Any number of executors may run at once, but a run that
// writes a variable takes turns with other runs that use it. A forked child may use an executor
// that was running at the fork.
class Executor {
 public:
  // `threads` defaults to FLAGS_num_threads, or else to the CPUs that this process may use. It is
  // capped at the number of those CPUs or 16, whichever is more. A GPU executor has one thread, and
  // first touches the GPU in Open or in a run.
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
  // Like PlanFor, but the stages that compute those sizes run with `options`.
  std::shared_ptr<const Plan> PlanAsRun(const Program& program, Scope& scope, const Feeds& feeds,
                                        const Fetches& fetches, const RunOptions& options);

  // Fails if the place has no device that works.
  void Open();
  int threads() const;
  size_t cached_plans() const;
  // Frees the cached plans and the arena.
  void Clear();

 private:
  struct State;
  class InUse;
  class Stages;

  void Match(const Program& program, const Feeds& feeds, const Fetches& fetches,
             const BuildStrategy& strategy);
  void BindFeeds(const Feeds& feeds);

  Device device_;
  std::unique_ptr<Team> team_;
  std::unique_ptr<Stream> stream_;  // Null on the CPU.
  std::unique_ptr<State> state_;
  std::optional<int> in_use_;  // The ForkGeneration of the call that is under way.
};

}  // namespace oarlock
