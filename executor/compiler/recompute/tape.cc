#include "executor/compiler/recompute/tape.h"

#include <algorithm>

#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"

namespace oarlock {
namespace {

// Branches and loops repeat their own work where they need to, and an effect must happen once.
bool IsRepeatable(const Node& node) {
  return node.is_primitive() && !node.def->Is(kHasEffects) && !CallsBlocks(node.source->def) &&
         node.outputs.size() == 1 && node.output()->size() > 0;
}

double TimeOf(const Node& node) {
  const auto dense = [](const GraphValue* value) {
    return Operand{0, value->size(), value->dtype, Layout::Dense(value->shape)};
  };
  int64_t elements = node.output()->size();
  if (node.def->Is(kCostly) && !node.def->kernels.empty()) {
    PrimitiveCall call{
        node.def,
        node.attrs,
        {},
    };
    for (const GraphValue* output : node.outputs) call.outputs.push_back(dense(output));
    for (const GraphValue* input : node.inputs) call.inputs.push_back(dense(input));
    return std::max(MakeKernel(call)->needs().nanoseconds,
                    frozen::kFusedElementNanoseconds * static_cast<double>(elements));
  }
  for (const GraphValue* input : node.inputs) elements = std::max(elements, input->size());
  return frozen::kFusedElementNanoseconds * static_cast<double>(elements) *
         (node.def->elementwise || node.def == ops::kConcat ? 1 : frozen::kUnfusedFactor);
}

}  // namespace

GraphValue* ForwardBackward::Origin(GraphValue* value) const {
  if (around == nullptr || forward == nullptr || !backward->IsRow(value)) return value;
  GraphValue* sequence = backward->sequence_of.at(value);
  if (!forward->row_of.contains(sequence)) sequence = around->Origin(sequence);
  if (const auto row = forward->row_of.find(sequence); row != forward->row_of.end())
    return row->second;
  GraphValue* result = StepResult(sequence);
  return result != nullptr && sequence->producer == forward->loop ? result : value;
}

std::unordered_set<const GraphValue*> ForwardBackward::KeptAnyway() const {
  std::unordered_set<const GraphValue*> kept;
  for (const Node* node : backward->nodes) {
    if (!InBackward(*node)) continue;
    const Region* own = node->body != nullptr ? node->body->gradient_of : nullptr;
    ForEachRead(*node, [&](GraphValue* value) {
      const GraphValue* origin = Origin(value);
      if (own == nullptr || origin->producer != own->loop)
        kept.insert(BaseOf(Origin(BaseOf(value))));
    });
  }
  return kept;
}

Tape::Tape(Region& root) : passes_{&root, &root} {
  AddNodes();
  for (GraphValue* result : root.results) {
    if (const int entry = Find(result); entry >= 0) entries_[entry].bytes = 0;
  }
}

Tape::Tape(const ForwardBackward& passes, const std::unordered_set<const GraphValue*>& kept_anyway)
    : passes_(passes) {
  const Region& body = *passes.forward;
  for (int i = 0; i < std::ssize(body.params); ++i) {
    const GraphValue* whole = BaseOf(body.loop->inputs[i]);
    const bool free =
        i >= body.states && (whole->producer == nullptr || kept_anyway.contains(whole));
    Add(body.params[i], free ? 0 : body.params[i]->Bytes());
  }
  AddNodes();
  for (size_t i = body.states; i < body.results.size(); ++i) {
    const int entry = Find(body.results[i]);
    if (entry < 0 || !kept_anyway.contains(body.loop->outputs[i])) continue;
    entries_[entry].bytes = std::max<int64_t>(entries_[entry].bytes - body.results[i]->Bytes(), 0);
    entries_[entry].stacked = true;
  }
}

void Tape::Add(GraphValue* value, int64_t bytes) {
  index_.emplace(value, size());
  entries_.push_back({value, {}, bytes});
}

void Tape::AddNodes() {
  const auto entries_read = [&](const Node& node) {
    std::vector<int> entries;
    ForEachRead(node, [&](GraphValue* value) {
      if (const int entry = Find(value); entry >= 0) entries.push_back(entry);
    });
    return entries;
  };
  for (const Node* node : passes_.forward->nodes) {
    if (node->def->view) continue;
    const std::vector<int> inputs = entries_read(*node);
    for (GraphValue* output : node->outputs) {
      Add(output, output->Bytes());
      Entry& entry = entries_.back();
      entry.inputs = inputs;
      entry.forward = passes_.around != nullptr || !passes_.InBackward(*node);
      entry.repeatable = entry.forward && IsRepeatable(*node);
      if (entry.repeatable && !node->early) entry.nanoseconds = TimeOf(*node);
    }
  }
  for (const Node* node : passes_.backward->nodes) {
    if (!passes_.InBackward(*node)) continue;
    for (const int entry : entries_read(*node)) entries_[entry].needed = true;
  }
  for (GraphValue* result : passes_.around != nullptr ? passes_.backward->results : GraphValues()) {
    if (const int entry = Find(result); entry >= 0) entries_[entry].needed = true;
  }
}

int Tape::Find(GraphValue* value) const {
  const auto found = index_.find(BaseOf(passes_.Origin(BaseOf(value))));
  return found != index_.end() ? found->second : -1;
}

std::vector<int> Tape::Missing(int entry, const Decisions& decisions,
                               std::vector<bool>& done) const {
  std::vector<int> missing;
  const auto want = [&](int index) {
    if (decisions[index] == Decision::kKept || done[index]) return;
    done[index] = true;
    missing.push_back(index);
  };
  want(entry);
  // NOLINTNEXTLINE(modernize-loop-convert): it grows.
  for (size_t next = 0; next < missing.size(); ++next) {
    if (decisions[missing[next]] != Decision::kRecomputed) continue;
    for (const int input : entries_[missing[next]].inputs) want(input);
  }
  std::ranges::sort(missing);
  return missing;
}

}  // namespace oarlock
