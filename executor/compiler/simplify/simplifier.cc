// Constant folding, the algebraic rules of rules.cc and common subexpression elimination, in one
// walk over the graph:
//
//   a = x * (3 - 2)
//   b = exp(a)            =>      b = exp(x)
//   c = exp(x)                    d = b + b
//   d = b + c
#include "executor/compiler/simplify/simplifier.h"

#include <algorithm>
#include <utility>

#include "executor/compiler/passes.h"
#include "framework/program/evaluate.h"

namespace oarlock {
namespace {

// The most elements of a folded constant. A larger result is computed in each run, so that plans
// stay small.
constexpr int64_t kLargestFold = 256;

void ReplaceValue(GraphValue* old, GraphValue* value) {
  old->replacement = value;
  if (value->var == nullptr) value->var = old->var;
}

}  // namespace

void Simplifier::Rewrite(Region& target) {
  for (Node* node : std::exchange(target.nodes, {})) {
    region = &target;
    source = node->source;
    flushes = node->flushes;
    Values inputs;
    for (GraphValue*& input : node->inputs) {
      // Equal constants become one value, so that the nodes which read them are seen to be equal.
      input = Resolve(input);
      if (input->is_constant()) input = Intern(input);
      inputs.push_back(Wrap(input));
    }
    if (!node->is_primitive()) {
      if (node->body != nullptr) Rewrite(*node->body);
      for (Region* block : node->blocks) Rewrite(*block);
      target.nodes.push_back(node);
      continue;
    }
    const Value better = node->outputs.size() == 1
                             ? Improve(*node->def, inputs, node->attrs, *node->output())
                             : Value();
    if (better) {
      ReplaceValue(node->output(), Unwrap(better));
    } else if (const Node* equal = Place(node); equal != node) {
      for (size_t i = 0; i < node->outputs.size(); ++i)
        ReplaceValue(node->outputs[i], equal->outputs[i]);
    }
  }
}

Values Simplifier::AddPrimitive(const OpDef& def, Inputs inputs, Attrs attrs,
                                std::vector<ValueInfo> outputs) {
  const bool outer = std::exchange(flushes, flushes || def.Is(kFlushes));
  const Value better = level_ != Level::kNone && outputs.size() == 1
                           ? Improve(def, inputs, attrs, outputs.front())
                           : Value();
  flushes = outer;
  return better ? Values{better}
                : GraphBuilder::AddPrimitive(def, inputs, std::move(attrs), std::move(outputs));
}

Value Simplifier::Improve(const OpDef& def, Inputs inputs, const Attrs& attrs,
                          const ValueInfo& output) {
  for (const Rule* rule : RulesFor(def)) {
    if (const Value better = rule->apply({*this, def, inputs, attrs, output.shape})) return better;
  }
  // A broadcast is not folded, since it costs nothing and the rules can match it.
  const int64_t most = def.view ? std::min(kLargestFold, inputs[0].shape().Count()) : kLargestFold;
  const std::vector<Tensor> folded =
      TryFold(def, inputs, attrs, {&output, 1}, {most, graph().target.isa, flushes});
  return folded.empty() ? Value() : AddConstant(folded.front());
}

const Simplifier::RuleList& Simplifier::RulesFor(const OpDef& def) {
  const auto [entry, added] = rules_.try_emplace(&def);
  if (!added) return entry->second;
  for (const Rule& rule : Rules()) {
    if (level_ == Level::kExact && rule.rounds) continue;
    if ((rule.op != nullptr && &def == *rule.op) || def.Is(rule.traits))
      entry->second.push_back(&rule);
  }
  return entry->second;
}

void Simplify(Graph& graph) { Simplifier(graph, Simplifier::Level::kAll).Rewrite(graph.root()); }

void SimplifyExactly(Graph& graph) {
  Simplifier(graph, Simplifier::Level::kExact).Rewrite(graph.root());
}

}  // namespace oarlock
