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
      for (Item*& input : node->inputs) input = Import(region, input);
      if (node->body == nullptr) continue;
      node->body->Index();
      Close(*node->body);
    }
    for (Item*& result : region.results) result = Import(region, result);
    const std::vector<Node*>& views = views_[&region];
    region.nodes.insert(region.nodes.begin(), views.begin(), views.end());
    region.forward = nullptr;
  }

 private:
  // The item as `region` can read it without its forward loop.
  Item* Import(Region& region, Item* item) {
    if (region.IsWithin(item->region)) return item;
    if (region.parent == nullptr)
      Fail(ErrorKind::kValue, "a value of a step block is read outside it");
    if (item->region != region.forward) return Import(*region.parent, item);
    Item*& imported = imported_[{&region, item}];
    if (imported != nullptr) return imported;
    if (item->producer == nullptr || !item->producer->def->view) {
      return imported = graph_.AddSequence(
                 region, Import(*region.parent, graph_.Stack(*region.forward, item)));
    }
    Node* view = graph_.NewNode(*item->producer);
    view->source = region.loop->source;
    for (Item*& input : view->inputs) input = Import(region, input);
    view->outputs = {graph_.NewItem(*item, &region, view)};
    views_[&region].push_back(view);
    return imported = view->output();
  }

  Graph& graph_;
  std::map<std::pair<const Region*, const Item*>, Item*> imported_;
  std::unordered_map<const Region*, std::vector<Node*>> views_;
};

}  // namespace

void KeepForBackward(Graph& graph) { Keeper(graph).Close(graph.root()); }

}  // namespace oarlock
