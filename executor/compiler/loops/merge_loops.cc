// Higher derivatives repeat a loop to stack other values of it. This pass finds a loop that goes
// through the same states as an earlier one, and moves its nodes there, where Simplify merges them:
//
//   ys = loop(h = a) { h = tanh(h); stack h }            ys, zs = loop(h = a) {
//   zs = loop(g = a) { stack g; g = tanh(g) }     =>       stack h; h = tanh(h); stack h
//                                                        }
#include <algorithm>
#include <span>
#include <unordered_map>
#include <utility>

#include "executor/compiler/passes.h"

namespace oarlock {
namespace {

using Pairs = std::unordered_map<const GraphValue*, GraphValue*>;

// Proves by induction that values of one loop equal values of another, in every step.
class Matcher {
 public:
  Matcher(const Region& later, const Region& earlier) : later_(later), earlier_(earlier) {}

  // For each state of the later loop, the position of an equal one. It is empty if one has none.
  std::vector<int> MatchStates() {
    std::vector<int> matches;
    for (int i = 0; i < later_.states; ++i) {
      const auto is_equal = [&](GraphValue* state) {
        const Pairs before = equal_;
        if (Equal(later_.params[i], state)) return true;
        equal_ = before;
        return false;
      };
      const auto states = std::span(earlier_.params).first(earlier_.states);
      const auto found = std::ranges::find_if(states, is_equal);
      if (found == states.end()) return {};
      matches.push_back(static_cast<int>(found - states.begin()));
    }
    return matches;
  }

 private:
  bool Equal(GraphValue* a, GraphValue* b) {
    for (std::vector<std::pair<GraphValue*, GraphValue*>> pending = {{a, b}}; !pending.empty();) {
      GraphValue* const x = Resolve(pending.back().first);
      GraphValue* const y = Resolve(pending.back().second);
      pending.pop_back();
      if (x == y) continue;
      if (x->region != &later_ || y->region != &earlier_) return false;
      if (const auto [known, is_new] = equal_.emplace(x, y); !is_new) {
        if (known->second != y) return false;
        continue;
      }
      const Node* const p = x->producer;
      const Node* const q = y->producer;
      if (p == nullptr && q == nullptr) {
        const auto i = std::ranges::find(later_.params, x) - later_.params.begin();
        const auto j = std::ranges::find(earlier_.params, y) - earlier_.params.begin();
        if ((i < later_.states) != (j < earlier_.states)) return false;
        pending.emplace_back(later_.loop->inputs[i], earlier_.loop->inputs[j]);
        if (i < later_.states) pending.emplace_back(later_.results[i], earlier_.results[j]);
        continue;
      }
      if (p == nullptr || q == nullptr || !AreAlike(*p, *q)) return false;
      for (size_t i = 0; i < p->inputs.size(); ++i)
        pending.emplace_back(p->inputs[i], q->inputs[i]);
    }
    return true;
  }

  static bool AreAlike(const Node& a, const Node& b) {
    return a.is_primitive() && a.outputs.size() == 1 && a.def == b.def && a.flushes == b.flushes &&
           a.inputs.size() == b.inputs.size() && a.attrs == b.attrs;
  }

  const Region& later_;
  const Region& earlier_;
  Pairs equal_;
};

bool CanMerge(const Node& loop) {
  const auto is_plain = [](const Node* node) {
    return node->is_primitive() && !node->def->Is(kHasEffects);
  };
  return loop.body != nullptr && loop.body->states > 0 && loop.body->segments.length == 0 &&
         std::ranges::all_of(loop.body->nodes, is_plain);
}

void MoveInto(Graph& graph, Node& later, Node& earlier, const std::vector<int>& states) {
  Region& from = *later.body;
  Region& into = *earlier.body;
  for (int i = 0; i < std::ssize(from.params); ++i) {
    from.params[i]->replacement = i < from.states
                                      ? into.params[states[i]]
                                      : graph.AddSequence(into, Resolve(later.inputs[i]));
  }
  for (Node* node : std::exchange(from.nodes, {})) {
    for (GraphValue* output : node->outputs) output->region = &into;
    into.nodes.push_back(node);
  }
  for (int i = 0; i < std::ssize(from.results); ++i) {
    later.outputs[i]->replacement =
        i < from.states ? earlier.outputs[states[i]] : graph.Stack(into, Resolve(from.results[i]));
  }
}

void MergeIn(Graph& graph, Region& region) {
  // Only the latest few are tried, so that many loops do not take quadratic time.
  constexpr int64_t kMostCandidates = 16;
  std::unordered_map<const Node*, int64_t> positions;
  std::vector<Node*> loops;
  for (Node* node : std::exchange(region.nodes, {})) {
    if (node->body != nullptr) MergeIn(graph, *node->body);
    const auto merges_into = [&](Node* earlier) {
      if (earlier->body->steps != node->body->steps ||
          earlier->body->reverse != node->body->reverse)
        return false;
      bool is_ready = true;
      ForEachRead(*node, [&](const GraphValue* value) {
        const auto found = positions.find(value->producer);
        is_ready &= found == positions.end() || found->second < positions[earlier];
      });
      const std::vector<int> states =
          is_ready ? Matcher(*node->body, *earlier->body).MatchStates() : std::vector<int>();
      if (!states.empty()) MoveInto(graph, *node, *earlier, states);
      return !states.empty();
    };
    if (CanMerge(*node)) {
      const auto latest = std::span(loops).last(std::min(std::ssize(loops), kMostCandidates));
      if (std::ranges::any_of(latest, merges_into)) continue;
      loops.push_back(node);
    }
    positions[node] = std::ssize(region.nodes);
    region.nodes.push_back(node);
  }
}

}  // namespace

void MergeLoops(Graph& graph) {
  for (Region* region : graph.ClosedRegions()) MergeIn(graph, *region);
}

}  // namespace oarlock
