// The loop that data end.
//
// `while` takes a predicate and the first states. Its block maps states to the next states and the
// next predicate. It gives the last states and, with "history", a key to the states that each trip
// started from.
//
// `while_grad` takes that key, its own first states, and the forward loop's first states, for their
// shapes. It makes a trip for each forward trip, last first. Its block takes its own states and
// those of the forward trip, computes that trip again, and goes back through it. Its states are the
// gradients of the forward states, and a running sum for each outer value. Each ends in the shape
// of the input that "like" names.
#include <algorithm>
#include <unordered_set>
#include <utility>

#include "framework/passes/backward.h"
#include "framework/passes/replay.h"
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
        trip_(*op.op().blocks.front()),
        states_(op.op().states()),
        block_(program_.AddBlock(program_.cursor().block)) {}

  Values Build() {
    {
      CursorGuard cursor(program_);
      cursor->block = &block_;
      WriteTrip();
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
    int input;  // Of the forward op: the one whose gradient this state ends as.
    Var* previous;
    Value next = {};
  };

  Var* AddParam(const Var& like, const char* suffix) {
    return &program_.AddTemporary(block_, like.name + suffix, {TensorType(like)});
  }

  void WriteTrip() {
    Renames names = ValuesRead(op_);
    for (const Var* param : trip_.params) {
      names[param] = forward_states_.emplace_back(AddParam(*param, "@TRIP"));
      forward_states_.back()->stop_gradient = param->stop_gradient;
    }
    const std::vector<Var*> results = ReplayBlock(trip_, names);

    // Every state carries a gradient, wanted or not: it is the way from one trip to another.
    std::vector<std::pair<Var*, Value>> seeds;
    std::vector<int> inputs;
    std::vector<Var*> sources;
    for (int input = 1; input < std::ssize(op_.inputs()); ++input) {
      const bool is_state = input <= states_;
      if (is_state ? !IsFloat(op_.input(input).dtype()) : !op_.Wants(input)) continue;
      inputs.push_back(input);
      sources.push_back(is_state ? forward_states_[input - 1] : &VarOf(op_.input(input)));
      if (!is_state) continue;
      carried_.push_back({input, AddParam(*trip_.params[input - 1], "@GRAD")});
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
  const Block& trip_;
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

Define Repeating(const char* name) {
  return Define(name).Arity(2, kAnyNumber).Attr("states", 0).Traits(kRepeats);
}

const Registered kWhile =
    Repeating("while").Attr("history", true).Blocks(WhileTypes).Gradients(WhileGradient);

const Registered kWhileGradient = Repeating("while_grad")
                                      .Attr("like", Ints{})
                                      .Blocks(WhileGradientTypes)
                                      .Gradients(RefuseSecondGradient);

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

// The variables of this block and those around it whose elements inference knows. A search of the
// whole program would take time with the square of the number of loops.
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

// Builds a trip for states of these types. Returns null if it was built on what holds for the first
// trip alone: a size that it changes, or the elements of an outer variable that it overwrites.
Block* BuildTrip(Program& program, const std::function<Value(const Values&)>& condition,
                 const std::function<Values(const Values&)>& body, std::vector<TensorType>& types) {
  const std::unordered_set<const Var*> known = KnownAround(*program.cursor().block);
  CursorGuard cursor(program);
  Block& block = program.AddBlock(cursor->block);
  cursor->block = &block;
  for (const TensorType& type : types)
    block.params.push_back(&program.AddTemporary(block, "loop_var", {type}));
  block.step_index = &program.AddTemporary(block, "trip", {kInteger});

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
  // An outer variable that a trip overwrites is a state that goes by its own name throughout.
  for (Var* var : OuterWrites({&block})) {
    if (known.contains(var)) return nullptr;
    block.params.push_back(var);
    block.results.push_back(var);
  }
  block.results.push_back(&VarOf(predicate));
  return &block;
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
  while (block == nullptr) block = BuildTrip(program, condition, body, types);

  std::vector<Var*> outputs(first.size() + 1);
  for (Var* written : std::span(block->params).subspan(outputs.size())) {
    inputs.push_back(written);
    outputs.push_back(written);
  }
  outputs = program
                .Append(FindOp("while"), inputs, {{"states", std::ssize(block->params)}}, outputs,
                        nullptr, {block})
                .outputs;
  outputs.resize(first.size());
  return ValuesOf(outputs);
}

}  // namespace oarlock
