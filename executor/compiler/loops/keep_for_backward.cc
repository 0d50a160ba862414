// After lowering, a gradient loop reads values of its forward loop's body directly. This pass has
// the forward loop stack those values, and passes the stacks in as sequences:
//
//   loop(h) { y = tanh(h); ... }                ys = loop(h) { y = tanh(h); ...; stack y }
//   grad_loop(dh) { dh * y; ... }       =>      grad_loop(dh, y in ys) { dh * y; ... }
#include <map>
#include <unordered_map>
#include <utility>

#include "executor/compiler/passes.h"

namespace oarlock {
namespace {

class Keeper {
 public:
  explicit Keeper(Graph& graph) : graph_(graph) {}

  void Close(Region& region) {
    for (Node* node : region.nodes) {
      for (GraphValue*& input : node->inputs) input = Import(region, input);
      if (node->body == nullptr) continue;
      node->body->Index();
      Close(*node->body);
    }
    for (GraphValue*& result : region.results) result = Import(region, result);
    const std::vector<Node*>& views = views_[&region];
    region.nodes.insert(region.nodes.begin(), views.begin(), views.end());
    region.forward = nullptr;
  }

 private:
  // Returns an equivalent of the value that `region` can read without looking into its forward
  // loop.
  GraphValue* Import(Region& region, GraphValue* value) {
    if (value->is_constant() || region.IsWithin(value->region)) return value;
    if (region.parent == nullptr)
      Fail(ErrorKind::kValue, "a value of a step block is read outside it");
    if (value->region != region.forward) return Import(*region.parent, value);
    GraphValue*& imported = imported_[{&region, value}];
    if (imported != nullptr) return imported;
    if (value->producer == nullptr || !value->producer->def->view) {
      return imported = graph_.AddSequence(
                 region, Import(*region.parent, graph_.Stack(*region.forward, value)));
    }
    Node* view = graph_.NewNode(*value->producer);
    view->source = region.loop->source;
    for (GraphValue*& input : view->inputs) input = Import(region, input);
    view->outputs = {graph_.NewValue(*value, &region, view)};
    views_[&region].push_back(view);
    return imported = view->output();
  }

  Graph& graph_;
  std::map<std::pair<const Region*, const GraphValue*>, GraphValue*> imported_;
  std::unordered_map<const Region*, std::vector<Node*>> views_;
};

}  // namespace

void KeepForBackward(Graph& graph) {
  for (Region* region : graph.ClosedRegions()) Keeper(graph).Close(*region);
}

}  // namespace oarlock
