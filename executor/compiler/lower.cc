#include "executor/compiler/lower.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "executor/compiler/graph_builder.h"
#include "framework/loop.h"
#include "framework/random_state.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// Thrown to end a stretch.
struct SizesNeeded {
  Item* item;
};

class Lowerer final : public GraphBuilder {
 public:
  Lowerer(Graph& graph, const LowerRequest& request)
      : GraphBuilder(graph), request_(request), history_(request.program->vars().size()) {}

  void Run() {
    const Program& program = *request_.program;
    auto shape = request_.feed_shapes.begin();
    for (const auto& var : program.vars()) {
      if (var->is_data) AddInput(*var, *shape++);
    }
    LowerOps(program.root());
    for (const std::string& name : request_.fetches) {
      graph().root().results.push_back(Read(program.GetVar(name), program.root()));
    }
    for (const auto& var : program.vars()) {
      const auto& history = history_[var->index];
      if (!var->persistable || history.empty()) continue;
      Item* last = history.back().item;
      if (IsRandomState(var->name)) {
        last = ItemOf(ValueOf(last) + Constant(Tensor::Of<int64_t>({2}, {0, 1})));
      } else if (history.back().time == 0) {
        continue;
      }
      graph().written.push_back(var.get());
      graph().root().results.push_back(last);
    }
  }

 private:
  struct Binding {
    int time;  // 0 for the value that a run starts with.
    Item* item;
  };
  struct LoweredBlock {
    Region* region;
    int end_time;
  };

  Value KnownSizes(Value sizes) override {
    Item* item = ItemOf(sizes);
    if (item->is_constant()) return sizes;
    if (item->region != &graph().root()) {
      Fail(ErrorKind::kUnsupported,
           "a size that depends on data must be computed outside the step block");
    }
    const auto [entry, added] = size_index_.try_emplace(item, size_index_.size());
    if (entry->second >= request_.sizes.size()) throw SizesNeeded{item};
    return Constant(request_.sizes[entry->second]);
  }

  void AddInput(const Var& var, const Shape& shape) {
    Item* item = graph().NewItem({{var.dtype, shape}}, &graph().root());
    item->var = &var;
    graph().inputs.push_back(&var);
    graph().root().params.push_back(item);
    history_[var.index].insert(history_[var.index].begin(), {0, item});
  }

  void Bind(const Var& var, Item* item) {
    if (!Compatible(var, *item)) {
      Fail(ErrorKind::kValue, "'", var.name, "' is ", TensorType(var), " and cannot be given ",
           TensorType(*item));
    }
    if (item->var == nullptr) item->var = &var;
    history_[var.index].push_back({++time_, item});
  }

  // In a gradient block, what is not its own is seen as it was at the end of the forward block.
  Item* Read(const Var& var, const Block& block) {
    const bool past = block.forward != nullptr && var.block != &block;
    const int time = past ? lowered_.at(block.forward).end_time : std::numeric_limits<int>::max();
    auto& history = history_[var.index];
    if (var.persistable && (history.empty() || history.front().time > time))
      AddInput(var, var.shape);
    const auto found = std::find_if(history.rbegin(), history.rend(),
                                    [&](const Binding& b) { return b.time <= time; });
    if (found == history.rend())
      Fail(ErrorKind::kState, "'", var.name, "' is read before any op gives it a value");
    return found->item;
  }

  // Runs `work`, and reports its failure as that of the op, with the sizes of this run.
  template <class Work>
  void For(const Op& op, const Values& inputs, const Work& work) {
    source = &op;
    // A gradient repeats forward ops to name their inner values; it does not mean them to run
    // again.
    reuse = op.role == Role::kBackward;
    try {
      work();
    } catch (const Error& reason) {
      std::vector<TensorType> types;
      for (const Value input : inputs) types.push_back(input.info());
      throw Blame(reason, op, types);
    }
  }

  // An op that only moves elements makes no NaN.
  void CheckFinite(Value value, const Var& var) {
    const Node* node = ItemOf(value)->producer;
    while (node != nullptr && node->def->view) node = node->inputs[0]->producer;
    if (IsFloat(value.dtype()) && node != nullptr && node->source == source &&
        !node->def->Is(kMovesData)) {
      Call("check_finite", {value}, {{"name", var.name}});
    }
  }

  void LowerOps(const Block& block) {
    for (const auto& op : block.ops) {
      Values inputs;
      For(*op, inputs, [&] {
        for (const Var* var : op->inputs) inputs.push_back(ValueOf(Read(*var, block)));
        if (op->body != nullptr) return;
        const Values outputs = Emit(*op->def, inputs, op->attrs);
        for (size_t i = 0; i < outputs.size(); ++i) {
          Bind(*op->outputs[i], ItemOf(outputs[i]));
          if (request_.check_finite) CheckFinite(outputs[i], *op->outputs[i]);
        }
      });
      if (op->body != nullptr) LowerLoop(*op, inputs);
    }
  }

  void LowerLoop(const Op& op, const Values& inputs) {
    const Block& block = *op.body;
    Node* loop = graph().NewNode({op.def, {}, {}, {}, &op});
    Region& body = *graph().NewRegion({.parent = region,
                                       .loop = loop,
                                       .states = op.states(),
                                       .reverse = op.attrs.Bool("reverse")});
    loop->body = &body;
    For(op, inputs, [&] {
      body.steps = StepCount(KnownSizes(inputs[0]).info());
      Require(body.steps >= 0, "the step count is out of range");
      if (block.forward != nullptr) {
        body.forward = lowered_.at(block.forward).region;
        Require(body.forward->steps == body.steps, "its forward loop has another number of steps");
      }
      for (int i = 0; i < std::ssize(block.params); ++i) {
        const TensorType& input = inputs[i + 1].info();
        loop->inputs.push_back(ItemOf(inputs[i + 1]));
        body.params.push_back(
            graph().NewItem({i < body.states ? input : StepType(input, body.steps)}, &body));
        Bind(*block.params[i], body.params.back());
      }
    });

    region = &body;
    LowerOps(block);
    region = body.parent;

    For(op, inputs, [&] {
      for (const Var* result : block.results) body.results.push_back(Read(*result, block));
      lowered_[&block] = {&body, time_};
      for (int i = 0; i < std::ssize(body.results); ++i) {
        TensorType type = *body.results[i];
        if (i < body.states) CheckState(block.params[i]->name, *body.params[i], type);
        if (i >= body.states) type.shape = type.shape.Prepend(body.steps);
        loop->outputs.push_back(graph().NewItem({type}, region, loop));
        Bind(*op.outputs[i], loop->outputs.back());
      }
    });
    region->nodes.push_back(loop);
  }

  const LowerRequest& request_;
  std::vector<std::vector<Binding>> history_;  // For each variable, its values in order.
  int time_ = 0;
  std::unordered_map<const Block*, LoweredBlock> lowered_;
  std::unordered_map<const Item*, size_t> size_index_;
};

}  // namespace

Lowered Lower(const LowerRequest& request) {
  Lowered lowered{std::make_unique<Graph>()};
  try {
    Lowerer(*lowered.graph, request).Run();
  } catch (const SizesNeeded& needed) {
    Region& root = lowered.graph->root();
    std::erase_if(root.nodes, [](const Node* node) { return node->def->Is(kHasEffects); });
    root.results = {needed.item};
    lowered.computes_sizes = true;
  }
  return lowered;
}

}  // namespace oarlock
