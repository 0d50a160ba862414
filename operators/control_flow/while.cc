// The `while` op is a loop whose number of iterations depends on data.
//
// `while` takes a predicate and the first states. Its block maps the states to the next states and
// the next predicate. It returns the last states and, with "history", a key into the run's store,
// which holds the states that each iteration started from.
//
// `while_grad` takes that key, its own first states, and the forward loop's first states, of which
// it needs only the shapes. It runs one iteration for each forward iteration, in reverse order. Its
// block takes its own states and those of the forward iteration, recomputes that iteration, and
// backpropagates through it. Its states are the gradients of the forward states, and a running sum
// for each outer value. The attribute "like" names, for each state, the input whose shape the
// state's final value has.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "framework/passes/backward.h"
#include "framework/passes/replay.h"
#include "framework/program/handles.h"
#include "operators/control_flow/blocks.h"
#include "operators/control_flow/flow.h"

namespace oarlock {
namespace {

const TensorType kPredicateType = {DType::kBool, {}};
const TensorType kInteger = {DType::kInt64, {}};

// Checks what both loops share, and returns the types of the last states.
std::vector<ValueInfo> StateTypes(const Op& op, int other_results) {
  const Block& block = *op.blocks.front();
  const int64_t states = op.attrs.Int("states");
  Require(op.blocks.size() == 1 && op.inputs.size() == block.params.size() + 1 && states > 0 &&
              states <= std::ssize(block.params) &&
              std::ssize(block.results) == states + other_results,
          "the inputs do not match the block");
  std::vector<ValueInfo> types;
  for (int i = 0; i < std::ssize(block.params); ++i) {
    const Var& param = *block.params[i];
    Require(Compatible(param, *op.inputs[i + 1]), "'", param.name, "' does not match its input");
    if (i >= states) continue;
    const TensorType& next = *block.results[i];
    if (!Compatible(param, next)) {
      Fail(param.dtype == next.dtype ? ErrorKind::kValue : ErrorKind::kType, "the loop variable '",
           op.inputs[i + 1]->name, "' is ", TensorType(param), " but the body makes it ", next);
    }
    types.push_back({TensorType(param)});
  }
  return types;
}

std::vector<ValueInfo> WhileTypes(const Op& op) {
  std::vector<ValueInfo> types = StateTypes(op, 1);
  Require(op.blocks[0]->params.size() == types.size(), "the inputs do not match the block");
  RequireType(*op.inputs[0] == kPredicateType && *op.blocks[0]->results.back() == kPredicateType,
              "the condition must be ", kPredicateType);
  if (op.attrs.Bool("history")) types.push_back({kInteger});
  return types;
}

std::vector<ValueInfo> WhileGradientTypes(const Op& op) {
  const std::vector<ValueInfo> types = StateTypes(op, 0);
  const Ints& like = op.attrs.Get<Ints>("like");
  const auto is_input = [&](int64_t input) { return input > 0 && input < std::ssize(op.inputs); };
  Require(*op.inputs[0] == kInteger && op.blocks[0]->params.size() > types.size() &&
              like.size() == types.size() && std::ranges::all_of(like, is_input),
          "the inputs do not match the block");
  return types;
}

class GradientWhile {
 public:
  GradientWhile(const Forward& op, Inputs dy)
      : op_(op),
        dy_(dy),
        program_(ProgramOf(op.input())),
        iteration_(*op.op().blocks.front()),
        states_(op.op().states()),
        block_(program_.AddBlock(program_.cursor().block)) {}

  Values Build() {
    {
      CursorGuard cursor(program_);
      cursor->block = &block_;
      WriteIteration();
    }
    Values inputs = {op_.outputs().back()};
    Ints like;
    for (const State& state : carried_) {
      const int input = state.input;
      const bool is_sum = input > states_;
      like.push_back(is_sum ? std::ssize(inputs) : std::ssize(carried_) + input);
      inputs.push_back(is_sum           ? ZerosLike(op_.input(input))
                       : dy_[input - 1] ? dy_[input - 1]
                                        : ZerosLike(op_.outputs()[input - 1]));
      block_.params.push_back(state.previous);
      block_.results.push_back(&VarOf(state.next));
    }
    Values gradients(op_.inputs().size());
    if (carried_.empty()) return gradients;
    inputs.insert(inputs.end(), op_.inputs().begin() + 1, op_.inputs().begin() + 1 + states_);
    block_.params.insert(block_.params.end(), forward_states_.begin(), forward_states_.end());
    const Op& loop =
        program_.Append(FindOp("while_grad"), VarsOf(inputs),
                        {{"states", std::ssize(carried_)}, {"like", like}}, {}, nullptr, {&block_});
    for (size_t i = 0; i < carried_.size(); ++i)
      gradients[carried_[i].input] = program_.ValueOf(loop.outputs[i]);
    return gradients;
  }

 private:
  struct State {
    int input;  // The forward op's input whose gradient is this state's final value.
    Var* previous;
    Value next = {};
  };

  Var* AddParam(const Var& like, const char* suffix) {
    return &program_.AddTemporary(block_, like.name + suffix, {TensorType(like)});
  }

  void WriteIteration() {
    Renames names = ValuesRead(op_);
    for (const Var* param : iteration_.params) {
      names[param] = forward_states_.emplace_back(AddParam(*param, "@ITERATION"));
      forward_states_.back()->stop_gradient = param->stop_gradient;
    }
    const std::vector<Var*> results = ReplayBlock(iteration_, names);

    // Every float state gets a gradient, even if its first value needs none, since gradients flow
    // from iteration to iteration through the states.
    std::vector<std::pair<Var*, Value>> seeds;
    std::vector<int> inputs;
    std::vector<Var*> sources;
    for (int input = 1; input < std::ssize(op_.inputs()); ++input) {
      const bool is_state = input <= states_;
      if (is_state ? !IsFloat(op_.input(input).dtype()) : !op_.Wants(input)) continue;
      inputs.push_back(input);
      sources.push_back(is_state ? forward_states_[input - 1] : &VarOf(op_.input(input)));
      if (!is_state) continue;
      carried_.push_back({input, AddParam(*iteration_.params[input - 1], "@GRAD")});
      seeds.emplace_back(results[input - 1], program_.ValueOf(carried_.back().previous));
    }
    const Values gradients = DifferentiateBlock(block_, seeds, sources);

    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] <= states_) {
        carried_[i].next = gradients[i] ? gradients[i] : ZerosLike(program_.ValueOf(sources[i]));
      } else if (gradients[i]) {
        Var* sum = AddParam(*sources[i], "@GRAD");
        carried_.push_back({inputs[i], sum, program_.ValueOf(sum) + gradients[i]});
      }
    }
  }

  const Forward& op_;
  Inputs dy_;
  Program& program_;
  const Block& iteration_;
  int states_;
  Block& block_;
  std::vector<Var*> forward_states_;
  std::vector<State> carried_;
};

Values WhileGradient(const Forward& op, Inputs dy) {
  if (!op.attrs().Bool("history")) {
    throw Blame({ErrorKind::kUnsupported, "it was saved for inference, so it has no gradient"},
                op.op());
  }
  return GradientWhile(op, dy).Build();
}

Define Repeating(const char* name) { return Define(name).Arity(2, kAnyNumber).Attr("states", 0); }

const Registered kWhile =
    Repeating("while")
        .Attr("history", true)
        .AfterPruning([](Op& op) { op.attrs.Set("history", std::ssize(op.outputs) > op.states()); })
        .Blocks(WhileTypes)
        .Gradients(WhileGradient);

// It has no gradient rule; see framework/passes/gradient_loops.h.
const Registered kWhileGradient =
    Repeating("while_grad").Attr("like", Ints{}).Blocks(WhileGradientTypes);

Value AsPredicate(Value value) {
  RequireType(value.dtype() == DType::kBool, "while: the condition must be bool, not ",
              value.dtype());
  Require(Compatible(value.shape().Count(), 1), "while: the condition must have one element, not ",
          value.shape());
  return value.rank() == 0 ? value : Reshape(value, {});
}

// Makes unknown each size of `type` that `next` does not share. Returns whether there was one.
bool Widen(TensorType& type, const TensorType& next) {
  bool widened = false;
  for (int axis = 0; type.rank() == next.rank() && axis < type.rank(); ++axis) {
    if (type.shape[axis] == kUnknownSize || type.shape[axis] == next.shape[axis]) continue;
    type.shape[axis] = kUnknownSize;
    widened = true;
  }
  return widened;
}

// The non-float variables of this block and its enclosing blocks whose elements inference knows.
// Searching the whole program instead would take time quadratic in the number of loops.
std::unordered_set<const Var*> KnownAround(const Block& block) {
  std::unordered_set<const Var*> known;
  for (const Block* outer = &block; outer != nullptr; outer = outer->parent) {
    for (const auto& op : outer->ops) {
      for (const Var* var : op->outputs) {
        if (var->known && !IsFloat(var->dtype)) known.insert(var);
      }
    }
  }
  return known;
}

// Builds the loop's block for states of these types. Returns null if the block relied on something
// that holds only in the first iteration: a size that the body changes, or the known elements of an
// outer variable that it overwrites. That assumption has then been dropped, and the caller tries
// again.
Block* BuildIteration(Program& program, const std::function<Value(const Values&)>& condition,
                      const std::function<Values(const Values&)>& body,
                      std::vector<TensorType>& types) {
  const std::unordered_set<const Var*> known = KnownAround(*program.cursor().block);
  CursorGuard cursor(program);
  Block& block = program.AddBlock(cursor->block);
  cursor->block = &block;
  for (const TensorType& type : types)
    block.params.push_back(&program.AddTemporary(block, "loop_var", {type}));
  block.step_index = &program.AddTemporary(block, "iteration", {kInteger});

  Values next = body(ValuesOf(block.params));
  Require(next.size() == types.size(), "while: there are ", types.size(),
          " loop variables, but the body returns ", next.size());
  bool holds = true;
  for (size_t i = 0; i < types.size(); ++i) holds &= !Widen(types[i], next[i].info());
  if (!holds) return nullptr;
  const Value predicate = AsPredicate(condition(next));

  next.push_back(program.ValueOf(block.step_index) + 1);
  block.params.push_back(block.step_index);
  block.results = VarsOf(next);
  // An outer variable that an iteration overwrites becomes a state, with the variable itself as its
  // param and its result.
  for (Var* var : OuterWrites({&block})) {
    if (known.contains(var)) return nullptr;
    block.params.push_back(var);
    block.results.push_back(var);
  }
  block.results.push_back(&VarOf(predicate));
  return &block;
}

// Scripts often pass their inputs through the loop variables. As a state, such a variable would be
// copied for each iteration, so the block reads it from outside instead. Returns the loop's result
// for it, or null if the state stays.
Var* DropUnchangedState(Program& program, Block& block, size_t state, Value first) {
  constexpr int64_t kMostCopiedElements = 256;
  Var* const param = block.params[state];
  const auto writes_it = [&](const auto& op) { return std::ranges::count(op->outputs, param) > 0; };
  if (block.results[state] != param || param->stop_gradient || first.info().known ||
      (param->shape.IsKnown() && param->shape.Count() <= kMostCopiedElements) ||
      std::ranges::any_of(block.ops, writes_it))
    return nullptr;
  Var* const outer = &VarOf(Call(ops::kAssign, {first}));
  CursorGuard cursor(program);
  cursor->block = &block;
  program.Append(*ops::kAssign, {outer}, {}, {param});
  std::rotate(block.ops.begin(), block.ops.end() - 1, block.ops.end());
  block.params.erase(block.params.begin() + static_cast<int64_t>(state));
  block.results.erase(block.results.begin() + static_cast<int64_t>(state));
  // A gradient of the result, or a stop on it, must not reach the reads in the block.
  cursor->block = outer->block;
  return &VarOf(Call(ops::kAssign, {program.ValueOf(outer)}));
}

}  // namespace

Values While(const std::function<Value(const Values&)>& condition,
             const std::function<Values(const Values&)>& body, const Values& first) {
  Require(!first.empty(), "while: it needs a loop variable");
  Program& program = ProgramOf(first.front());
  std::vector<Var*> inputs = VarsOf(first);
  inputs.insert(inputs.begin(), &VarOf(AsPredicate(condition(first))));
  inputs.push_back(&VarOf(program.Constant(Tensor::Scalar(DType::kInt64, int64_t{0}))));

  std::vector<TensorType> types;
  for (const Value state : first) types.push_back(state.info());
  Block* block = nullptr;
  while (block == nullptr) block = BuildIteration(program, condition, body, types);

  std::vector<Var*> last(first.size());
  for (auto i = std::ssize(first) - 1; i >= 0; --i) {
    last[i] = DropUnchangedState(program, *block, i, first[i]);
    if (last[i] != nullptr) inputs.erase(inputs.begin() + 1 + i);
  }

  std::vector<Var*> outputs(std::ranges::count(last, nullptr) + 1);
  for (Var* written : std::span(block->params).subspan(outputs.size())) {
    inputs.push_back(written);
    outputs.push_back(written);
  }
  outputs = program
                .Append(FindOp("while"), inputs, {{"states", std::ssize(block->params)}}, outputs,
                        nullptr, {block})
                .outputs;
  auto output = outputs.begin();
  for (Var*& var : last) var = var != nullptr ? var : *output++;
  return ValuesOf(last);
}

}  // namespace oarlock
