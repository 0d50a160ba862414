// Lowers the ops that have blocks, and repeated layers.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "executor/compiler/lowering/lowerer.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/simplify/sparse_sums.h"
#include "framework/program/handles.h"
#include "framework/program/loop.h"
#include "operators/control_flow/stored.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// The operators of a `cond` or `while` node: one for blocks without effects, and one for blocks
// with them.
const OpDef kPureCall = {.name = "call", .traits = kCanFail};
const OpDef kCallWithEffects = {.name = "call", .traits = kCanFail | kHasEffects};

const OpDef kLayerCall = {.name = "layer", .traits = kCanFail | kCostly};

bool HasEffects(const Block* block) {
  return block != nullptr && std::ranges::any_of(block->ops, [](const auto& op) {
           return op->def->Is(kHasEffects) || HasEffects(op->body) ||
                  std::ranges::any_of(op->blocks, HasEffects);
         });
}

// Whether every iteration of a while_grad has the same shapes as its initial states.
bool GoesBackInFixedShapes(const Node& node, const DynamicCall& call, const BlockOutcome& body) {
  const Op& op = *call.op;
  const Node* forward = node.inputs.front()->producer;
  const auto is_known = [](const Var* param) { return param->shape.IsKnown(); };
  const Types states(call.params.begin(), call.params.begin() + op.states());
  return ((forward != nullptr && !forward->blocks.empty()) ||
          std::ranges::all_of(op.blocks.front()->params, is_known)) &&
         body.results == states && call.outputs == states;
}

// Whether a few ops at most compute the value from small feeds.
bool IsFedFlag(const GraphValue* value, int depth = 0) {
  constexpr int kMostOps = 4;
  if (value->size() > 1 || depth > kMostOps) return false;
  return value->producer == nullptr ||
         (value->producer->is_primitive() &&
          std::ranges::all_of(value->producer->inputs, [&](const GraphValue* input) {
            return input->is_constant() || IsFedFlag(input, depth + 1);
          }));
}

// Whether the value is a view in another order. Rules that change rounding look through those, so
// none may cross the border of a layer.
bool IsReordered(const GraphValue* value) {
  for (const Node* node = value->producer; node != nullptr && node->def->view;
       node = node->inputs[0]->producer) {
    if (node->def == ops::kTranspose || node->def == ops::kChannelsFirst ||
        node->def == ops::kChannelsLast)
      return true;
  }
  return false;
}

bool IsPartOfCode(const GraphValue* argument) {
  return argument->is_constant() && IsCompiledIn(TensorType(*argument));
}

bool LowersAlike(const GraphValue* a, const GraphValue* b) {
  return a == b || (!IsPartOfCode(a) && a->is_constant() == b->is_constant() &&
                    a->dtype == b->dtype && a->shape == b->shape);
}

}  // namespace

void Lowerer::LowerLoop(const Op& op, const Values& inputs) {
  const Block& block = *op.body;
  Node* loop = graph().NewNode({op.def, {}, {}, {}, &op});
  Region& body = *graph().NewRegion(
      {.parent = region, .loop = loop, .states = op.states(), .reverse = op.attrs.Bool("reverse")});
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
      loop->inputs.push_back(Unwrap(inputs[i + 1]));
      body.params.push_back(
          graph().NewValue({i < body.states ? input : StepType(input, body.steps)}, &body));
      Bind(*block.params[i], body.params.back());
    }
  });

  region = &body;
  LowerOps(block);
  region = body.parent;

  For(op, inputs, [&] {
    for (const Var* result : block.results) body.results.push_back(Read(*result, block));
    lowered_[&block] = {&body, bindings_.time()};
    for (int i = 0; i < std::ssize(body.results); ++i) {
      TensorType type = *body.results[i];
      if (i < body.states) CheckState(block.params[i]->name, *body.params[i], type);
      if (i >= body.states) type.shape = type.shape.Prepend(body.steps);
      loop->outputs.push_back(graph().NewValue({type}, region, loop));
      Bind(*op.outputs[i], loop->outputs.back());
    }
  });
  body.Index();
  region->nodes.push_back(loop);
}

// Lowers one of Op::blocks into a closed region. `arguments` go with its params and then with the
// closure's captures that are not constants. What it binds is forgotten afterwards.
BlockOutcome Lowerer::LowerBlock(const Closure& closure, std::span<GraphValue* const> arguments,
                                 Region& into) {
  const Block& block = *closure.block;
  const int time = bindings_.time();
  Region* const outer = std::exchange(region, &into);
  ++open_blocks_;
  BlockOutcome outcome;
  try {
    const auto bind_param = [&](const Var& var) {
      into.params.push_back(graph().NewValue({TensorType(*arguments[into.params.size()])}, &into));
      Bind(var, into.params.back());
    };
    for (const Var* param : block.params) bind_param(*param);
    for (const auto& [var, value] : closure.captures)
      value.known ? Bind(*var, Unwrap(AddConstant(value.known))) : bind_param(*var);
    LowerOps(block);
    for (const Var* result : block.results) {
      into.results.push_back(Read(*result, block));
      outcome.results.push_back(*into.results.back());
    }
  } catch (const DynamicBlock& dynamic) {
    outcome.dynamic = dynamic.cause;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kMemory) throw;  // The next try may have enough.
    into = {.states = into.states,
            .arguments = into.arguments,
            .error = outcome.error = std::current_exception()};
    for (const GraphValue* argument : arguments)
      into.params.push_back(graph().NewValue({TensorType(*argument)}, &into));
  }
  bindings_.Rewind(time);
  --open_blocks_;
  region = outer;
  flushes = false;
  return outcome;
}

// A predictor treats a fed flag as it does a size, and compiles only the branch that the flag
// chooses. Exporters merge a decoder's first step and its later ones into one model in that way.
// Returns false for any other op.
bool Lowerer::LowerChosenBranch(const Op& op, const Values& inputs) {
  const auto has_free_sizes = [](const Var* output) { return !output->shape.IsKnown(); };
  if (!request_.strategy.precompute || op.def != ops::kCond || open_blocks_ > 0 ||
      region != &graph().root() || !IsFedFlag(Unwrap(inputs[0])) ||
      std::ranges::none_of(op.outputs, has_free_sizes))
    return false;
  uint64_t index = 0;
  For(op, inputs, [&] { index = KnownSizes(inputs[0]).info().known.At<int64_t>(0); });
  if (inputs[0].dtype() == DType::kBool) index = 1 - index;
  const Block& branch = *op.blocks[std::min<uint64_t>(index, op.blocks.size() - 1)];
  LowerOps(branch);
  For(op, inputs, [&] {
    GraphValues results;
    results.reserve(branch.results.size());
    for (const Var* result : branch.results) results.push_back(Read(*result, branch));
    for (size_t i = 0; i < results.size(); ++i) Bind(*op.outputs[i], results[i]);
  });
  return true;
}

// Lowers a `cond` or a `while`. Its blocks become regions if their shapes are fixed. Otherwise
// the node is a DynamicCall.
void Lowerer::LowerCall(const Op& op, const Values& inputs, const Block& block) {
  Node node{.source = &op};
  DynamicCall call{&op};
  for (const Value input : inputs) node.inputs.push_back(Unwrap(input));
  for (const Value input : std::span(inputs).subspan(1)) call.params.push_back(input.info());
  std::vector<BlockOutcome> outcomes;
  for (const Block* inner : op.blocks) {
    const size_t first_argument = outcomes.empty() ? 1 : node.inputs.size();
    Closure& closure = call.closures.emplace_back(
        Closure{inner, {}, is_replay_, op.def == ops::kCond ? 0 : op.states()});
    For(op, inputs, [&] {
      for (const Var* var : inner->Captures()) {
        GraphValue* value = Read(*var, block);
        closure.captures.push_back(
            {var, {TensorType(*value), value->is_constant() ? value->known : Tensor()}});
        if (!value->is_constant()) node.inputs.push_back(value);
      }
    });
    node.blocks.push_back(graph().NewRegion(
        {.states = closure.states, .arguments = static_cast<int>(inner->params.size())}));
    outcomes.push_back(
        LowerBlock(closure, std::span(node.inputs).subspan(first_argument), *node.blocks.back()));
  }
  call.outputs = CallOutputTypes(op, call.params, outcomes);

  const auto inner = std::ranges::find_if(
      outcomes, [](const BlockOutcome& outcome) { return outcome.dynamic != nullptr; });
  const bool is_dynamic =
      inner != outcomes.end() || !call.outputs ||
      (op.def == ops::kWhileGrad && !GoesBackInFixedShapes(node, call, outcomes.front()));
  const bool keeps_history = op.def == ops::kWhile && std::ssize(op.outputs) > op.states();
  if (unbounded_ == nullptr && (is_dynamic || keeps_history))
    unbounded_ = inner != outcomes.end() ? inner->dynamic : &op;
  const bool has_effects =
      !is_replay_ && (spec_.check_finite || std::ranges::any_of(op.blocks, HasEffects));
  node.def = has_effects ? &kCallWithEffects : &kPureCall;
  if (is_dynamic) {
    node.blocks.clear();
    node.dynamic = std::make_shared<const DynamicCall>(call);
  }

  For(op, inputs, [&] {
    const Values outputs = !call.outputs ? ReadStored(op, std::move(node))
                           : op.def == ops::kCond && !is_dynamic && graph().simplified
                               ? AppendBranch(std::move(node), *call.outputs)
                               : AppendNode(std::move(node), *call.outputs);
    for (size_t i = 0; i < outputs.size(); ++i) Bind(*op.outputs[i], Unwrap(outputs[i]));
  });
}

// The gradient of a row that a branch reads is a table of zeros but for that row. The branch gives
// the row and its index instead, so that the rules of sparse_sums.h can add it to a sum in place.
// The other branches give the index -1, which a scatter skips.
Values Lowerer::AppendBranch(Node branch, Types types) {
  const Types tables = types;
  const auto filled = [&](Region* block, const TensorType& type, int64_t number) {
    Region* const outer = std::exchange(region, block);
    const Value value =
        BroadcastTo(Constant(Tensor::Scalar(type.dtype, number)), SizesOf(type.shape));
    region = outer;
    return value;
  };
  // For each table, where the indices of its rows are among the outputs. The rows follow them.
  std::vector<std::vector<size_t>> parts(tables.size());
  for (size_t i = 0; i < tables.size(); ++i) {
    const auto is_sparse = [&](const Region* block) {
      return !block->error && RowsScatteredIntoZeros(block->results[i]);
    };
    if (!std::ranges::all_of(branch.blocks, is_sparse)) continue;
    for (const Region* own : branch.blocks) {
      for (const Node* scatter :
           RowsScatteredIntoZeros(own->results[i]).value_or(std::vector<const Node*>())) {
        parts[i].push_back(types.size());
        for (const int input : {1, 2}) {
          types.push_back(*scatter->inputs[input]);
          for (Region* block : branch.blocks) {
            block->results.push_back(block == own ? Resolve(scatter->inputs[input])
                                                  : Unwrap(filled(block, types.back(), input - 2)));
          }
        }
      }
    }
    if (parts[i].empty()) continue;
    types[i].shape = {};
    for (Region* block : branch.blocks) block->results[i] = Unwrap(filled(block, types[i], 0));
  }
  Values outputs = AppendNode(std::move(branch), types);
  for (size_t i = 0; i < tables.size(); ++i) {
    if (!parts[i].empty()) outputs[i] = filled(region, tables[i], 0);
    for (const size_t part : parts[i])
      outputs[i] = Call(ops::kScatterAdd, {outputs[i], outputs[part], outputs[part + 1]});
  }
  outputs.resize(tables.size());
  return outputs;
}

// Returns the outputs of a call whose shapes depend on data. The call ends a stage, and the next
// stage reads its outputs from the run's store.
Values Lowerer::ReadStored(const Op& op, Node call) {
  if (open_blocks_ > 0) throw DynamicBlock{&op};
  if (region != &graph().root()) {
    Fail(ErrorKind::kUnsupported,
         "the shapes of its results depend on data, which a StaticRNN's step block does not "
         "allow");
  }
  const Value key = AppendNode(std::move(call), {{DType::kInt64, {}}}).front();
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

// Lowers a repeated layer as a call of a graph that the equal layers share. Returns false if its
// ops must be lowered where they stand. Both ways give the same bytes.
bool Lowerer::LowerLayer(const LayerCall& call, const Block& block) {
  if (!request_.strategy.precompute || !graph().simplified || spec_.target.device != Device::kCpu)
    return false;
  const Op& first = *analysis_.StepsOf(block)[call.first].op;
  GraphValues arguments;
  arguments.reserve(call.arguments.size());
  For(first, {}, [&] {
    for (const Var* var : call.arguments) arguments.push_back(Read(*var, block));
  });
  if (std::ranges::any_of(arguments, IsReordered)) return false;
  std::vector<Layer>& known = layers_[call.kind];
  auto layer = std::ranges::find_if(known, [&](const Layer& other) {
    return std::ranges::equal(other.arguments, arguments, LowersAlike);
  });
  if (layer == known.end()) {
    // Layers that differ in their sizes, as those of a pyramid do, have nothing to share.
    constexpr size_t kMostVariants = 2;
    if (known.size() == kMostVariants) return false;
    layer = known.insert(known.end(), {arguments});
    BuildLayer(*layer, call, block);
  }
  if (layer->graph == nullptr) return false;

  Node node{.def = &kLayerCall,
            .source = &first,
            .layer = layer->graph,
            .layer_weights = call.weight_values};
  for (const size_t index : layer->passed) node.inputs.push_back(arguments[index]);
  Types types;
  for (const GraphValue* result : layer->graph->root().results) types.push_back(*result);
  const Values outputs = AppendNode(std::move(node), types);
  const auto* output = outputs.begin();
  For(first, {}, [&] {
    for (size_t i = 0; i < call.results.size(); ++i) {
      const Tensor& constant = layer->constants[i];
      Bind(*call.results[i], Unwrap(constant ? AddConstant(constant) : *output++));
    }
  });
  return true;
}

void Lowerer::BuildLayer(Layer& layer, const LayerCall& call, const Block& block) const {
  const auto graph = std::make_shared<Graph>();
  Region& root = graph->root();
  Lowerer inner(*graph, request_);
  inner.open_blocks_ = 1;
  GraphValues params;
  std::unordered_set<const GraphValue*> weights;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    const GraphValue* argument = layer.arguments[i];
    GraphValue* const param = params.emplace_back(
        IsPartOfCode(argument) ? Unwrap(inner.AddConstant(argument->known))
                               : graph->NewValue({TensorType(*argument)}, &root));
    if (argument->is_constant() && !param->is_constant()) weights.insert(param);
    inner.Bind(*call.arguments[i], param);
  }
  GraphValues weight_params;
  for (size_t i = 0; i < call.weights.size(); ++i) {
    weight_params.push_back(graph->NewValue({(*call.weight_values)[i].type()}, &root));
    weights.insert(weight_params.back());
    inner.Bind(*call.weights[i], weight_params.back());
  }
  try {
    inner.LowerSteps(block, Steps(analysis_.StepsOf(block)).subspan(call.first, call.count));
  } catch (const DynamicBlock&) {
    return;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kMemory) throw;
    return;  // It fails again where it stands, and is reported there.
  }
  for (const Var* var : call.results) {
    GraphValue* const result = inner.Read(*var, block);
    if (IsReordered(result)) return;
    if (!layer.constants.emplace_back(result->is_constant() ? result->known : Tensor()))
      root.results.push_back(result);
  }
  RemoveDeadCode(*graph);

  std::unordered_set<const GraphValue*> read(root.results.begin(), root.results.end());
  for (const Node* node : root.nodes) {
    // A plan packs float weights for each layer. An update in place would have to copy an argument.
    const bool packs = node->def->Is(kCostly) && node->def != ops::kGather &&
                       node->inputs.size() > 1 && weights.contains(BaseOf(node->inputs[1])) &&
                       IsFloat(node->inputs[1]->dtype) && !IsStorageType(node->inputs[1]->dtype);
    const auto updates_argument = [&](const auto& alias) {
      return BaseOf(node->inputs[alias.input])->producer == nullptr;
    };
    if (packs || std::ranges::any_of(node->def->aliases, updates_argument)) return;
    read.insert(node->inputs.begin(), node->inputs.end());
  }
  for (size_t i = 0; i < params.size(); ++i) {
    if (params[i]->is_constant() || !read.contains(params[i])) continue;
    root.params.push_back(params[i]);
    layer.passed.push_back(i);
  }
  root.params.insert(root.params.end(), weight_params.begin(), weight_params.end());
  layer.graph = graph;
}

}  // namespace oarlock
