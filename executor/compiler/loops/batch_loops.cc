// A loop without states is a map, as `vmap` builds. This pass moves the loops inside a map out of
// it, and has each run for all of the map's steps at once:
//
//   map(x in xs) {                        loop(h = xs) {
//     loop(h = x) { h = f(h) }     =>       h = f(h), on a batch
//   }                                     }
//
// A loop that is the same in every step of the map just moves. One that holds an op without a batch
// rule stays.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "executor/compiler/loops/loops.h"
#include "executor/compiler/passes.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

using ValueSet = std::unordered_set<const GraphValue*>;

class LoopBatcher {
 public:
  LoopBatcher(LoopEditor& map, const Node& loop) : map_(map), loop_(loop) {}

  // Finds which values of the loop differ between the map's steps, and returns whether all of those
  // can be batched.
  bool Analyze(const Node& loop) {
    const Region& body = *loop.body;
    if (body.steps == 0 || body.segments.length != 0) return false;
    // A state varies if its first value does, or if a later one does.
    for (size_t known = varying_.size() + 1;
         std::exchange(known, varying_.size()) != varying_.size();) {
      for (int i = 0; i < std::ssize(body.params); ++i) {
        if (Varies(loop.inputs[i]) || (i < body.states && Varies(body.results[i])))
          varying_.insert(body.params[i]);
      }
      if (!std::ranges::all_of(body.nodes, [&](const Node* node) { return AnalyzeNode(*node); }))
        return false;
    }
    for (int i = 0; i < std::ssize(body.results); ++i) {
      if (Varies(i < body.states ? body.params[i] : body.results[i]))
        varying_.insert(loop.outputs[i]);
    }
    return true;
  }

  // Writes the batched loop into the builder's region, and returns its outputs.
  Values Write(const Node& loop) {
    const Region& old = *loop.body;
    Graph& graph = map_.graph();
    Region* const outer = map_.region;
    Node* const node = graph.NewNode(loop);
    Region* const body = graph.NewRegion({.parent = outer,
                                          .loop = node,
                                          .steps = old.steps,
                                          .states = old.states,
                                          .reverse = old.reverse});
    node->body = body;
    for (int i = 0; i < std::ssize(old.params); ++i) {
      const bool varies = Varies(old.params[i]);
      Value input = varies ? Batched(loop.inputs[i]) : Copied(loop.inputs[i]);
      if (varies && i >= old.states) input = WithAxisMoved(input, 1, 0);
      node->inputs[i] = GraphBuilder::Unwrap(input);
      const Shape shape = i < old.states ? input.shape() : input.shape().Sub(1, input.rank());
      body->params.push_back(graph.NewValue({{input.dtype(), shape}}, body));
      copies_[old.params[i]] = map_.Wrap(body->params.back());
    }
    map_.region = body;
    for (const Node* inner : old.nodes) WriteNode(*inner);
    for (int i = 0; i < std::ssize(old.results); ++i) {
      const Value result =
          Varies(loop.outputs[i]) ? Batched(old.results[i]) : Copied(old.results[i]);
      body->results.push_back(GraphBuilder::Unwrap(result));
      const Shape shape = i < old.states ? result.shape() : result.shape().Prepend(old.steps);
      node->outputs[i] = graph.NewValue({{result.dtype(), shape}}, outer, node);
      node->outputs[i]->var = loop.outputs[i]->var;
    }
    map_.region = outer;
    outer->nodes.push_back(node);
    body->Index();
    Values outputs = map_.WrapAll(node->outputs);
    for (size_t i = old.states; i < outputs.size(); ++i) {
      if (Varies(loop.outputs[i])) outputs[i] = WithAxisMoved(outputs[i], 1, 0);
    }
    return outputs;
  }

  bool Varies(GraphValue* value) const {
    const GraphValue* const now = Resolve(value);
    return varying_.contains(now) || (now->producer != &loop_ && map_.Varies(now));
  }

 private:
  bool AnalyzeNode(const Node& node) {
    if (node.body != nullptr) return Analyze(node);
    if (node.def->Is(kHasEffects)) return false;
    bool varies = false;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!Varies(node.inputs[i])) continue;
      if (node.def->batch_input != kAnyInput && node.def->batch_input != i) return false;
      varies = true;
    }
    if (varies) varying_.insert(node.outputs.begin(), node.outputs.end());
    return node.is_primitive() &&
           (!varies || (node.def->batch && node.outputs.size() == 1 && node.output()->size() > 0));
  }

  // The value in the new loop, with the map's steps as its first axis if it varies.
  Value Copied(GraphValue* value) {
    const auto found = copies_.find(Resolve(value));
    if (found != copies_.end()) return found->second;
    return map_.Varies(Resolve(value)) ? map_.AllSteps(Resolve(value)) : map_.Wrap(value);
  }

  Shape BatchedShape(const GraphValue* value) const {
    return value->shape.Prepend(map_.body().steps);
  }

  Value Batched(GraphValue* value) {
    return Varies(value) ? Copied(value) : BroadcastTo(Copied(value), SizesOf(BatchedShape(value)));
  }

  void WriteNode(const Node& node) {
    Values outputs;
    if (node.body != nullptr) {
      outputs = Write(node);
    } else {
      Values inputs;
      std::vector<bool> has_steps;
      for (GraphValue* input : node.inputs) {
        has_steps.push_back(Varies(input));
        inputs.push_back(Copied(input));
      }
      const Op* const before = std::exchange(map_.source, node.source);
      map_.flushes = node.flushes;
      outputs =
          Varies(node.output())
              ? Values{node.def->batch(inputs, node.attrs, has_steps, BatchedShape(node.output()))}
              : map_.Emit(*node.def, inputs, node.attrs);
      map_.source = before;
      map_.flushes = false;
    }
    for (size_t i = 0; i < outputs.size(); ++i) copies_[node.outputs[i]] = outputs[i];
  }

  LoopEditor& map_;
  const Node& loop_;
  ValueSet varying_;
  std::unordered_map<const GraphValue*, Value> copies_;
};

// Moves each loop before the map, with all that it reads there.
class Mover {
 public:
  explicit Mover(LoopEditor& map) : map_(map) {}

  void MoveLoops() {
    bool has_moved = false;
    for (Node* node : std::vector(map_.body().nodes))
      has_moved |= node->body != nullptr && MoveLoop(*node);
    if (!has_moved) return;
    // What is left would read the loops' stacks across their rows, so it is batched too.
    for (size_t i = 0; i < map_.body().results.size(); ++i) {
      GraphValue* const result = Resolve(map_.body().results[i]);
      if (!IsAvailable(result)) continue;
      MarkMoved(result);
      map_.loop().outputs[i]->replacement = GraphBuilder::Unwrap(map_.AllSteps(result));
    }
  }

 private:
  bool IsAvailable(GraphValue* value) {
    value = Resolve(value);
    if (!map_.Varies(value) || map_.body().IsRow(value)) return true;
    const Node* node = value->producer;
    if (const auto found = available_.find(node); found != available_.end()) return found->second;
    const auto is_available = [&](GraphValue* input) { return IsAvailable(input); };
    return available_[node] = node->is_primitive() && node->outputs.size() == 1 &&
                              map_.CanBatch(*node) &&
                              std::ranges::all_of(node->inputs, is_available);
  }

  // Has the editor compute the value before the map.
  void MarkMoved(GraphValue* value) {
    Node* node = Resolve(value)->producer;
    if (!map_.Varies(Resolve(value)) || node == nullptr || !map_.moved.insert(node).second) return;
    for (GraphValue*& input : node->inputs) MarkMoved(input = Resolve(input));
  }

  bool MoveLoop(Node& loop) {
    GraphValues reads;
    ForEachRead(loop, [&](GraphValue* value) {
      if (map_.Varies(value)) reads.push_back(value);
    });
    LoopBatcher batcher(map_, loop);
    const auto is_available = [&](GraphValue* value) { return IsAvailable(value); };
    if (!std::ranges::all_of(reads, is_available) || !batcher.Analyze(loop)) return false;
    for (GraphValue* value : reads) MarkMoved(value);
    for (GraphValue* value : reads) map_.AllSteps(value);
    const Values outputs = batcher.Write(loop);
    for (size_t i = 0; i < outputs.size(); ++i) {
      GraphValue* const output = GraphBuilder::Unwrap(outputs[i]);
      loop.outputs[i]->replacement =
          batcher.Varies(loop.outputs[i]) ? map_.graph().AddSequence(map_.body(), output) : output;
    }
    HoistInvariantNodes(map_);
    return true;
  }

  LoopEditor& map_;
  std::unordered_map<const Node*, bool> available_;
};

}  // namespace

void BatchLoops(Graph& graph) {
  EditLoops(graph, [](LoopEditor& map) {
    if (map.body().states == 0) Mover(map).MoveLoops();
  });
}

}  // namespace oarlock
