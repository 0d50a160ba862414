#include "executor/compiler/lower.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "executor/call_kernel.h"
#include "executor/compiler/graph_builder.h"
#include "framework/inference.h"
#include "framework/loop.h"
#include "framework/passes/replay.h"
#include "framework/random_state.h"
#include "operators/control_flow/stored.h"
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

  void Run() { request_.closure != nullptr ? LowerClosure(*request_.closure) : LowerProgram(); }

  size_t ops_done() const { return ops_done_; }
  const Op* unbounded() const { return unbounded_; }

  // A primitive with a kernel of its own needs no reference kernel to be more than a constant.
  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override {
    if (def.reference || def.lowering || def.kernels.empty())
      return GraphBuilder::Emit(def, inputs, std::move(attrs));
    attrs = def.Check(inputs.size(), attrs);
    Values resolved(inputs.begin(), inputs.end());
    if (def.size_input) resolved[*def.size_input] = KnownSizes(inputs[*def.size_input]);
    ValueInfo output = def.shape_rule(resolved, attrs);
    return {AddPrimitive(def, resolved, std::move(attrs), std::move(output))};
  }

 private:
  void LowerClosure(const Closure& closure) {
    const Block& block = *closure.block;
    for (size_t i = 0; i < block.params.size(); ++i)
      AddInput(*block.params[i], request_.feed_shapes[i]);
    for (const auto& [var, value] : closure.captures) {
      if (value.known) {
        history_[var->index].push_back({0, ItemOf(AddConstant(value.known))});
      } else {
        AddInput(*var, value.shape);
      }
    }
    LowerOutermost(block);
    for (const Var* result : block.results) graph().root().results.push_back(Read(*result, block));
  }

  void LowerProgram() {
    const Program& program = *request_.program;
    auto shape = request_.feed_shapes.begin();
    for (const auto& var : program.vars()) {
      if (var->is_data) AddInput(*var, *shape++);
    }
    LowerOutermost(program.root());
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

  struct Binding {
    int time;  // 0 for the value that a run starts with.
    Item* item;
  };
  struct LoweredBlock {
    Region* region;
    int end_time;
  };

  // The value as a constant, if a few small ops make it from constants. Inference carries no
  // floats, through which a size such as that of a scaled image passes.
  Value Folded(Item* item, int& budget) {
    if (item->is_constant()) return ValueOf(item);
    const Node* node = item->producer;
    budget -= 1 + static_cast<int>(std::min<int64_t>(item->size(), budget));
    if (budget < 0 || node == nullptr || !node->def->shape_rule || node->def->lowering ||
        node->def->Is(kCanFail | kHasEffects) || !(node->def->reference || node->def->view)) {
      return {};
    }
    Values inputs;
    for (Item* input : node->inputs) {
      if (!inputs.emplace_back(Folded(input, budget))) return {};
    }
    return Constant(Evaluate(*node->def, inputs, node->attrs, *item));
  }

  Value KnownSizes(Value sizes) override {
    Item* item = ItemOf(sizes);
    int budget = 256;  // Of ops and their elements.
    if (const Value folded = Folded(item, budget)) return folded;
    if (item->region != &graph().root()) {
      Fail(ErrorKind::kUnsupported,
           "a size that depends on data must be computed outside the step block");
    }
    if (unbounded_ == nullptr) unbounded_ = source;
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

  static bool IsCall(const Op& op) { return op.def->Is(kChooses | kRepeats); }
  bool IsReplay() const {
    return is_done_ || (request_.closure != nullptr && request_.closure->replayed);
  }

  void LowerOutermost(const Block& block) {
    for (size_t index = 0; index < block.ops.size(); ++index) {
      const Op& op = *block.ops[index];
      is_done_ = index < request_.ops_done;
      // Where such an op ends a stretch, it does so by what it returns, and so has run.
      ops_done_ = index + (IsCall(op) || op.def->Is(kHasEffects) ? 1 : 0);
      LowerOp(op, block);
    }
  }

  void LowerOp(const Op& op, const Block& block) {
    Values inputs;
    For(op, inputs, [&] {
      for (const Var* var : op.inputs) inputs.push_back(ValueOf(Read(*var, block)));
      if (op.body != nullptr || IsCall(op)) return;
      const Values outputs = Emit(*op.def, inputs, IsReplay() ? Replayed(op.attrs) : op.attrs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        Bind(*op.outputs[i], ItemOf(outputs[i]));
        if (request_.check_finite && !IsReplay()) CheckFinite(outputs[i], *op.outputs[i]);
      }
    });
    if (op.body != nullptr) LowerLoop(op, inputs);
    if (IsCall(op)) LowerCall(op, inputs, block);
  }

  // To the passes a branch or a while is one opaque primitive, so none moves work in or out of it.
  void LowerCall(const Op& op, const Values& inputs, const Block& block) {
    Values operands = inputs;
    std::vector<Closure> closures;
    For(op, inputs, [&] {
      for (const Block* inner : op.blocks) {
        Closure& closure = closures.emplace_back(Closure{inner, {}, IsReplay()});
        for (const Var* var : inner->Captures()) {
          Item* item = Read(*var, block);
          closure.captures.push_back(
              {var, {TensorType(*item), item->is_constant() ? item->known : Tensor()}});
          if (!item->is_constant()) operands.push_back(ValueOf(item));
        }
      }
    });
    const auto call = std::make_shared<BlockCall>(op, inputs, std::move(closures), request_);
    if (unbounded_ == nullptr) unbounded_ = call->Unbounded();
    For(op, inputs, [&] {
      const auto run = [&] {
        return Emit(graph().own_defs.emplace_back(CallPrimitive(call, graph().device)), operands,
                    {})
            .front();
      };
      const Values outputs =
          call->has_fixed_shapes() ? Unpack(run(), call->outputs()) : ReadStored(op, run);
      for (size_t i = 0; i < outputs.size(); ++i) Bind(*op.outputs[i], ItemOf(outputs[i]));
    });
  }

  // A call whose shapes depend on data ends a stretch, and the next one finds its outputs stored.
  template <class Call>
  Values ReadStored(const Op& op, const Call& run) {
    if (region != &graph().root()) {
      Fail(ErrorKind::kUnsupported,
           "the shapes of its results depend on data, which a StaticRNN's step block does not "
           "allow");
    }
    const Value key = is_done_ ? Constant(Tensor::Scalar(DType::kInt64, op.id)) : run();
    Ints ranks;
    for (const Var* output : op.outputs) ranks.push_back(output->rank());
    const Tensor sizes = KnownSizes(StoredSizes(key, ranks)).info().known;
    auto next = sizes.elements<int64_t>().begin();
    Values outputs;
    for (int i = 0; i < std::ssize(ranks); next += ranks[i++]) {
      const Value shape = Constant(Tensor::Of({ranks[i]}, Ints(next, next + ranks[i])));
      outputs.push_back(Stored(key, i, op.outputs[i]->dtype, shape));
    }
    return outputs;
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
        body.forward = body.gradient_of = lowered_.at(block.forward).region;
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
    for (const auto& inner : block.ops) LowerOp(*inner, block);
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
  const Op* unbounded_ = nullptr;
  bool is_done_ = false;  // An earlier stretch has run the op that is being lowered.
  size_t ops_done_ = 0;   // If the stretch should end at that op.
  std::unordered_map<const Block*, LoweredBlock> lowered_;
  std::unordered_map<const Item*, size_t> size_index_;
};

}  // namespace

Lowered Lower(const LowerRequest& request) {
  Lowered lowered{std::make_unique<Graph>()};
  lowered.graph->device = request.strategy.device;
  Lowerer lowerer(*lowered.graph, request);
  try {
    lowerer.Run();
  } catch (const SizesNeeded& needed) {
    lowered.graph->root().results = {needed.item};
    lowered.ops_done = lowerer.ops_done();
    lowered.computes_sizes = true;
  }
  lowered.unbounded = lowerer.unbounded();
  return lowered;
}

}  // namespace oarlock
