#include "executor/plan.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "executor/compiler/compile.h"
#include "executor/compiler/lower.h"
#include "executor/planner.h"
#include "framework/passes/prune.h"

namespace oarlock {

namespace {

// What other threads compute has to come back from their caches, which the estimates leave out. In
// a short run that is mostly serial this costs more than they save: measured on two Zen 3 cores
// with no cache in common, where a line takes 220 ns.
bool PaysForThreads(const BlockPlan& plan) {
  constexpr double kLeastShareSaved = 0.25;
  constexpr double kAlwaysWorthNanoseconds = 500'000;
  const double saved =
      plan.needs.nanoseconds - plan.before_commit.nanoseconds - plan.after_commit.nanoseconds;
  return saved <= 0 ||
         saved >= std::min(kLeastShareSaved * plan.needs.nanoseconds, kAlwaysWorthNanoseconds);
}

}  // namespace

PrunedProgram::PrunedProgram(const Program& source, std::vector<std::string> fetches)
    : version(source.version()),
      fetches(std::move(fetches)),
      program(Prune(source, {this->fetches})) {
  for (const auto& var : program->vars()) {
    if (var->is_data) feeds.push_back(var.get());
  }
}

Plan::Plan(PlanKey key, int threads) : key_(std::move(key)), threads_(threads) {
  const Closure* closure = key_.closure;
  const Lowered lowered = Lower(
      {closure != nullptr ? closure->block->program : key_.pruned->program.get(),
       closure != nullptr ? std::vector<std::string>() : key_.pruned->fetches, key_.feed_shapes,
       key_.sizes, key_.check_finite, key_.ops_done, closure, key_.strategy, threads});
  ops_done = lowered.ops_done;
  computes_sizes = lowered.computes_sizes;
  Graph& graph = *lowered.graph;
  graph_ = Compile(graph, key_.strategy);
  root_ = std::make_unique<BlockExecutor>(PlanRoot(*graph_, key_.strategy, threads));

  if (threads > 1 && !PaysForThreads(root_->plan())) {
    threads_ = 1;
    root_ = std::make_unique<BlockExecutor>(PlanRoot(*graph_, key_.strategy, 1));
  }

  const BlockPlan& plan = root_->plan();
  std::unordered_map<const Var*, int> held_index;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Var* var = graph.inputs[i];
    const bool fed = var->is_data || closure != nullptr;
    if (!fed) held_index.emplace(var, held.size());
    (fed ? feeds : held).push_back({plan.param_slots[i], *graph.root().params[i], var});
  }
  const size_t fetch_count = plan.result_slots.size() - graph.written.size();
  for (size_t i = 0; i < plan.result_slots.size(); ++i) {
    const Binding binding{plan.result_slots[i], *graph.root().results[i],
                          i < fetch_count ? nullptr : graph.written[i - fetch_count]};
    if (const auto found = held_index.find(binding.var); found != held_index.end()) {
      updated.push_back(found->second);
    } else {
      (i < fetch_count ? fetches : replaced).push_back(binding);
    }
  }
}

}  // namespace oarlock
