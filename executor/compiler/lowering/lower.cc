#include "executor/compiler/lowering/lower.h"

#include <algorithm>
#include <utility>

#include "executor/compiler/lowering/dynamic_slices.h"
#include "executor/compiler/lowering/lowerer.h"
#include "executor/compiler/simplify/used_rows.h"
#include "framework/passes/replay.h"
#include "framework/program/evaluate.h"
#include "framework/program/handles.h"
#include "framework/random_state.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// With checks for NaN, each op must stay as it is written until it has its check.
bool SimplifiesAtOnce(const LowerRequest& request) {
  return request.strategy.enable_fusion && !request.spec.check_finite;
}

size_t FeedCount(const LowerRequest& request) {
  size_t count = request.spec.feed_shapes.size();
  if (request.closure == nullptr) return count;
  for (const Closure::Capture& capture : request.closure->captures)
    count += capture.value.known ? 0 : 1;
  return count;
}

}  // namespace

Lowerer::Lowerer(Graph& graph, const LowerRequest& request)
    : Simplifier(graph, SimplifiesAtOnce(request) ? Level::kAll : Level::kNone),
      request_(request),
      analysis_(request.analysis),
      spec_(request.spec),
      bindings_(analysis_.program().vars().size()),
      constants_(analysis_.constants().size()),
      stages_(graph, FeedCount(request)) {
  graph.target = spec_.target;
  graph.simplified = SimplifiesAtOnce(request);
}

void Lowerer::LowerProgram() {
  const Block& root = analysis_.program().root();
  auto shape = spec_.feed_shapes.begin();
  for (const Var* feed : analysis_.feeds()) AddInput(*feed, *shape++);
  LowerOps(root);
  for (const Var* fetch : analysis_.fetches()) graph().root().results.push_back(Read(*fetch, root));
  for (const Var* var : analysis_.persistables()) {
    GraphValue* last = bindings_.Find(var->index);
    if (IsRandomState(var->name) && (last != nullptr || first_values_.contains(var)))
      last = Unwrap(Wrap(Read(*var, root)) + Constant(Tensor::Of<int64_t>({2}, {0, 1})));
    if (last == nullptr) continue;
    graph().written.push_back(var);
    graph().root().results.push_back(last);
  }
}

void Lowerer::LowerClosure(const Closure& closure) {
  const Block& block = *closure.block;
  is_replay_ = closure.replayed;
  for (size_t i = 0; i < block.params.size(); ++i) AddInput(*block.params[i], spec_.feed_shapes[i]);
  for (const auto& [var, value] : closure.captures) {
    if (!value.known) AddInput(*var, value.shape);
  }
  for (const auto& [var, value] : closure.captures) {
    if (value.known) first_values_[var] = Unwrap(AddConstant(value.known));
  }
  LowerOps(block);
  for (const Var* result : block.results) graph().root().results.push_back(Read(*result, block));
}

Stage Lowerer::LastStage(std::unique_ptr<Graph> whole) {
  Stage stage = stages_.has_cut() ? stages_.CutLast() : Stage{std::move(whole)};
  stage.unbounded = unbounded_;
  return stage;
}

GraphValue* Lowerer::AddInput(const Var& var, const Shape& shape) {
  GraphValue* value = graph().NewValue({{var.dtype, shape}}, &graph().root());
  value->var = &var;
  graph().inputs.push_back(&var);
  graph().root().params.push_back(value);
  return first_values_[&var] = value;
}

void Lowerer::Bind(const Var& var, GraphValue* value) {
  if (!Compatible(var, *value)) {
    Fail(ErrorKind::kValue, "'", var.name, "' is ", TensorType(var), " and cannot be given ",
         TensorType(*value));
  }
  if (value->var == nullptr) value->var = &var;
  bindings_.Bind(var.index, value);
}

// Null unless the analysis knows the variable's elements.
GraphValue* Lowerer::ConstantOf(int var) {
  const int number = analysis_.ConstantNumber(var);
  if (number == ProgramAnalysis::kNoConstant) return nullptr;
  GraphValue*& value = constants_[number];
  if (value == nullptr) value = Unwrap(AddConstant(*analysis_.constants()[number]));
  if (value->var == nullptr) value->var = analysis_.program().vars()[var].get();
  return value;
}

// The variable's current value. A gradient block sees the variables of other blocks as they were at
// the end of its forward block.
GraphValue* Lowerer::Read(const Var& var, const Block& block) {
  const bool past = block.forward != nullptr && var.block != &block;
  if (GraphValue* value =
          bindings_.Find(var.index, past ? lowered_.at(block.forward).end_time : Bindings::kNow))
    return value;
  if (GraphValue* constant = ConstantOf(var.index)) return constant;
  if (const auto first = first_values_.find(&var); first != first_values_.end())
    return first->second;
  if (!var.persistable)
    Fail(ErrorKind::kState, "'", var.name, "' is read before any op gives it a value");
  return AddInput(var, var.shape);
}

void Lowerer::LowerSteps(const Block& block, Steps steps) {
  const bool in_root = region == &graph().root() && open_blocks_ == 0;
  for (size_t index = 0; index < steps.size(); ++index) {
    const LayerCall* layer = steps[index].layer;
    if (in_root) {
      position_ = steps[index].position;
      nodes_before_op_ = region->nodes.size();
    }
    if (in_root && layer != nullptr && LowerLayer(*layer, block)) {
      index += layer->count - 1;
    } else {
      LowerStep(steps[index], block);
    }
  }
}

// Exported models are mostly the same few computations on sizes, over and over. Each is lowered
// once.
void Lowerer::LowerStep(const ProgramAnalysis::Step& step, const Block& block) {
  if (step.form == ProgramAnalysis::Step::kNoForm) return LowerOp(*step.op, block);
  Ints key = {step.form};
  for (const int var : step.inputs) {
    const GraphValue* input = bindings_.Find(var);
    if (input == nullptr) input = ConstantOf(var);
    if (input == nullptr || !(step.reads_shape || input->is_constant()))
      return LowerOp(*step.op, block);
    if (step.reads_shape) {
      key.insert(key.end(), input->shape.begin(), input->shape.end());
    } else {
      key.push_back(input->id);
    }
  }
  GraphValue*& result = size_results_[key];
  if (result != nullptr) return bindings_.Bind(step.output, result);
  LowerOp(*step.op, block);
  if (GraphValue* value = bindings_.Find(step.output); value->is_constant()) result = value;
}

void Lowerer::LowerOp(const Op& op, const Block& block) {
  Values inputs;
  For(op, inputs, [&] {
    std::optional<Op> changed;
    if (spec_.keeps_zeros && op.gradient_input)
      op.def->keep_zeros(changed.emplace(op), *op.gradient_input);
    const Op& form = changed ? *changed : op;
    for (const Var* var : form.inputs) inputs.push_back(Wrap(Read(*var, block)));
    if (op.body != nullptr || CallsBlocks(op.def)) return;
    flushes = op.flushes;
    Values outputs;
    if (op.role == Role::kUpdate && SimplifiesAtOnce(request_))
      outputs = OnUsedRows(*this, *form.def, inputs, form.attrs);
    if (outputs.empty())
      outputs = Emit(*form.def, inputs, is_replay_ ? Replayed(form) : form.attrs);
    flushes = false;
    for (size_t i = 0; i < outputs.size(); ++i) {
      Bind(*op.outputs[i], Unwrap(outputs[i]));
      if (spec_.check_finite && !is_replay_) CheckFinite(outputs[i], *op.outputs[i], inputs);
    }
  });
  if (op.body != nullptr) LowerLoop(op, inputs);
  if (CallsBlocks(op.def) && !LowerChosenBranch(op, inputs)) LowerCall(op, inputs, block);
}

// Adds a check for NaN and infinity, except after an op that only moves elements and so cannot
// create them.
void Lowerer::CheckFinite(Value value, const Var& var, const Values& inputs) {
  const Node* node = Unwrap(value)->producer;
  while (node != nullptr && node->def->view) node = node->inputs[0]->producer;
  if (IsFloat(value.dtype()) && node != nullptr && node->source == source &&
      !node->def->Is(kMovesData)) {
    Values checked = {value};
    std::ranges::copy_if(inputs, std::back_inserter(checked),
                         [](Value x) { return IsFloat(x.dtype()); });
    Call("check_finite", checked, {{"name", var.name}});
  }
}

// For a node that is no primitive.
Values Lowerer::AppendNode(Node node, const Types& outputs) {
  Node* const added = graph().NewNode(std::move(node));
  for (const TensorType& type : outputs)
    added->outputs.push_back(graph().NewValue({type}, region, added));
  region->nodes.push_back(added);
  return WrapAll(added->outputs);
}

// Sizes that depend on data

Value Lowerer::ResolveSizes(const OpDef& def, Values& inputs, const Attrs& attrs) {
  Value& sizes = inputs[def.size_input.value_or(0)];
  if (const Value folded = Folded(sizes)) {
    sizes = folded;
    return {};
  }
  Value output;
  if (&def == ops::kSlice) {
    output = LowerDynamicSlice(*this, inputs, attrs, Unwrap(sizes)->region->loop != nullptr);
  } else if (&def == ops::kUnslice) {
    output = LowerDynamicUnslice(*this, inputs, attrs);
  }
  if (!output) sizes = KnownSizes(sizes);
  return output;
}

// Constant-folds the value if a few small ops compute it from constants and from sizes that stages
// have computed, and otherwise returns no value.
Value Lowerer::Folded(Value value) {
  int budget = 256;  // Each op costs one, plus the elements of its output.
  return Folded(Unwrap(value), budget);
}

Value Lowerer::Folded(GraphValue* value, int& budget) {
  if (value->is_constant()) return Wrap(value);
  if (const auto known = known_sizes_.find(value); known != known_sizes_.end())
    return known->second;
  const Node* node = value->producer;
  budget -= 1 + static_cast<int>(std::min<int64_t>(value->size(), budget));
  if (budget < 0 || node == nullptr || node->outputs.size() > 1 || !CanFold(*node->def)) return {};
  Values inputs;
  for (GraphValue* input : node->inputs) {
    if (!inputs.emplace_back(Folded(input, budget))) return {};
  }
  const std::vector<Tensor> folded =
      TryFold(*node->def, inputs, node->attrs, {{{TensorType(*value)}}},
              {.isa = spec_.target.isa, .flushes = node->flushes});
  return folded.empty() ? Value() : Constant(folded.front());
}

// Returns the sizes as a constant. If they depend on data, that ends a stage.
Value Lowerer::KnownSizes(Value sizes) {
  if (const Value folded = Folded(sizes)) return folded;
  if (open_blocks_ > 0) throw DynamicBlock{source};
  if (Unwrap(sizes)->region != &graph().root()) {
    Fail(ErrorKind::kUnsupported,
         "a size that depends on data must be computed outside the step block");
  }
  if (unbounded_ == nullptr) unbounded_ = source;
  // Other views of the same numbers then need no stage of their own.
  GraphValue* value = Unwrap(sizes);
  while (value->producer != nullptr && value->producer->def == ops::kReshape)
    value = value->producer->inputs[0];

  const size_t number = known_sizes_.size();
  const bool has_run = number < request_.sizes.size();
  Stage stage = stages_.Cut(value, LiveValues(), !has_run);
  stage.unbounded = unbounded_;
  Tensor known;
  try {
    known = has_run ? request_.sizes[number] : request_.run_stage(std::move(stage));
  } catch (const Error&) {
    throw StageFailed{std::current_exception()};
  }
  known_sizes_[value] = Constant(known);
  return Constant(Tensor::Share(sizes.info(), known.storage()));
}

// The values of the variables that this op or a later one reads, and those that this op has made.
GraphValues Lowerer::LiveValues() {
  for (; live_time_ < bindings_.time(); ++live_time_)
    live_vars_.push_back(bindings_.VarAt(live_time_));
  std::erase_if(live_vars_, [&](int var) { return !analysis_.IsRead(var, position_); });
  GraphValues live;
  live.reserve(live_vars_.size());
  for (const int var : live_vars_) live.push_back(bindings_.Find(var));
  for (const Node* node : std::span(graph().root().nodes).subspan(nodes_before_op_))
    live.insert(live.end(), node->outputs.begin(), node->outputs.end());
  return live;
}

Stage Lower(const LowerRequest& request) {
  auto graph = std::make_unique<Graph>();
  Lowerer lowerer(*graph, request);
  try {
    request.closure != nullptr ? lowerer.LowerClosure(*request.closure) : lowerer.LowerProgram();
  } catch (const Lowerer::StageFailed& failed) {
    std::rethrow_exception(failed.failure);
  }
  return lowerer.LastStage(std::move(graph));
}

}  // namespace oarlock
