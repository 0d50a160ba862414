#include "executor/planning/plan.h"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <utility>

#include "executor/compiler/lowering/lower.h"
#include "executor/planning/plan_search.h"
#include "framework/passes/masks.h"
#include "framework/passes/recompose.h"
#include "framework/program/handles.h"
#include "framework/random_state.h"

namespace oarlock {

PrunedProgram::PrunedProgram(const Program& source, std::vector<std::string> fetches)
    : version(source.version()),
      fetches(std::move(fetches)),
      program(PruneAndRecompose(source, this->fetches)),
      analysis(*program, this->fetches) {
  for (const auto& var : program->vars()) {
    if (var->persistable) uses.all.push_back(var->name);
    if (var->has_first_value) started.push_back(var.get());
  }
  for (const auto& block : program->blocks()) {
    for (const auto& op : block->ops) {
      can_keep_zeros |= op->gradient_input.has_value();
      // Only forward constants count, since the gradient of every loss also holds the ignored
      // label, to compare the labels with.
      if (op->def == ops::kConstant && op->role == Role::kForward)
        ignores_labels |= HoldsIgnoredLabel(op->attrs.Get<Tensor>("value"));
    }
  }
  std::set<std::string> written;
  std::ranges::copy_if(uses.all, std::inserter(written, written.end()), IsRandomState);
  for (const auto& op : program->root().ops) {
    for (const Var* var : op->outputs) {
      if (var->persistable) written.insert(var->name);
    }
  }
  std::ranges::sort(uses.all);
  uses.written.assign(written.begin(), written.end());
}

size_t PlanKey::Hash() const {
  size_t hash = CombineHash(std::hash<const void*>()(pruned.get()), previous_stage);
  hash = CombineHash(hash, std::hash<const void*>()(closure.get()));
  if (sizes) {
    const std::string_view bytes(reinterpret_cast<const char*>(sizes.data()), sizes.bytes().size());
    return CombineHash(hash, std::hash<std::string_view>()(bytes));
  }
  for (const Shape& shape : spec.feed_shapes) {
    for (const int64_t size : shape) hash = CombineHash(hash, size);
  }
  return hash;
}

int64_t Plan::own_bytes() const {
  return graph_->bytes + std::ssize(feeds) * int64_t{sizeof(Shape) + sizeof(Binding)} +
         std::ssize(held) * int64_t{sizeof(Binding)};
}

Plan::Plan(PlanKey key, Stage stage)
    : computes_sizes(stage.computes_sizes),
      takes(std::move(stage.takes)),
      releases(std::move(stage.releases)),
      key_(std::move(key)) {
  Planned planned = SearchPlans(key_, stage);
  threads_ = planned.threads;
  peak_bytes_ = planned.peak_bytes();
  graph_ = std::move(planned.graph);
  root_ = std::make_unique<BlockExecutor>(std::move(planned.root));

  const Graph& graph = *stage.graph;
  const BlockPlan& plan = root_->plan();
  std::unordered_map<const Var*, int> held_index;
  for (size_t i = 0; i < plan.param_slots.size(); ++i) {
    const Var* var = i < graph.inputs.size() ? graph.inputs[i] : nullptr;
    const bool fed = var == nullptr || var->is_data || key_.closure != nullptr;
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
