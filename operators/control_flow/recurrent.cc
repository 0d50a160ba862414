// The `recurrent` op is a loop over time steps. Op::body describes its inputs and outputs, and
// StaticRnn builds it.
//
// Its gradient is the same kind of loop, run the other way. The states of that loop are the
// gradients of the forward states, and a running sum for each outer value that the step reads.
#include <algorithm>
#include <set>
#include <utility>

#include "framework/passes/backward.h"
#include "framework/program.h"
#include "framework/program/handles.h"
#include "operators/control_flow/blocks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

class GradientLoop {
 public:
  GradientLoop(const Forward& op, Inputs dy)
      : op_(op),
        dy_(dy),
        program_(ProgramOf(op.input())),
        step_(*op.op().body),
        states_(op.op().states()),
        block_(program_.AddBlock(program_.cursor().block, &step_)) {}

  Values Build() {
    FindRunningSums();
    {
      CursorGuard cursor(program_);
      cursor->block = &block_;
      WriteStep();
    }
    std::vector<Var*> inputs = {&VarOf(op_.input(0))};
    for (const State& state : carried_) {
      inputs.push_back(&VarOf(state.first ? state.first : ZerosLike(op_.input(state.input))));
      block_.params.push_back(state.previous);
      block_.results.push_back(&VarOf(state.next));
    }
    for (const auto& [sequence, row] : sequences_) {
      inputs.push_back(&VarOf(sequence));
      block_.params.push_back(row);
    }
    for (const auto& [input, row] : stacked_) block_.results.push_back(&VarOf(row));
    const Op& loop = program_.Append(
        FindOp("recurrent_grad"), inputs,
        {{"states", std::ssize(carried_)}, {"reverse", !op_.attrs().Bool("reverse")}}, {}, &block_);

    Values gradients(op_.inputs().size());
    for (int i = 0; i < states_; ++i) {
      if (IsRunningSum(i)) gradients[i + 1] = dy_[i];
    }
    auto output = loop.outputs.begin();
    for (const State& state : carried_) gradients[state.input] = program_.ValueOf(*output++);
    for (const auto& [input, row] : stacked_) gradients[input] = program_.ValueOf(*output++);
    return gradients;
  }

 private:
  struct State {
    int input;    // The forward op's input whose gradient is this state's final value.
    Value first;  // An empty Value stands for zeros.
    Var* previous;
    Value next = {};
  };

  Var* AddParam(const Var& like) {
    return &program_.AddTemporary(block_, like.name + "@GRAD", {TensorType(like)});
  }

  // Whether the state is one of a gradient loop's sums. Its gradient is the same in every step.
  bool IsRunningSum(int state) const { return running_sums_.contains(state); }

  void FindRunningSums() {
    for (const auto& op : step_.ops) {
      if (op->def != ops::kAccumulate) continue;
      const auto state = std::ranges::find(step_.params, op->inputs[0]) - step_.params.begin();
      if (state < states_ && step_.results[state] == op->outputs[0]) running_sums_.insert(state);
    }
  }

  void WriteStep() {
    // Every float state gets a gradient, even if its first value needs none, since gradients flow
    // from step to step through the states.
    std::vector<std::pair<Var*, Value>> seeds;
    for (int i = 0; i < std::ssize(step_.results); ++i) {
      Var* result = step_.results[i];
      if (IsRunningSum(i)) {
        seeds.emplace_back(result, dy_[i]);
      } else if (i < states_ && IsFloat(result->dtype)) {
        carried_.push_back({i + 1, dy_[i], AddParam(*step_.params[i])});
        seeds.emplace_back(result, program_.ValueOf(carried_.back().previous));
      } else if (dy_[i]) {
        sequences_.emplace_back(dy_[i], AddParam(*result));
        seeds.emplace_back(result, program_.ValueOf(sequences_.back().second));
      }
    }

    // Find the variable by which the step knows each input: a param, or the outer variable itself.
    const int params = static_cast<int>(step_.params.size());
    const std::vector<Var*> reads = op_.op().Reads();
    std::vector<int> inputs;
    std::vector<Var*> sources;
    for (int input = 1; input < std::ssize(reads); ++input) {
      if (input <= states_ ? !IsFloat(reads[input]->dtype) : !op_.Wants(input)) continue;
      if (IsRunningSum(input - 1)) continue;
      inputs.push_back(input);
      sources.push_back(input <= params ? step_.params[input - 1] : reads[input]);
    }
    const Values gradients = DifferentiateBlock(step_, seeds, sources);

    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] <= states_) {
        // Without the flush, a vanishing gradient would stay subnormal, and so slow, in all further
        // steps.
        carried_[i].next = gradients[i] ? Call("flush_subnormals", {gradients[i]})
                                        : ZerosLike(program_.ValueOf(carried_[i].previous));
      } else if (gradients[i] && inputs[i] <= params) {
        stacked_.emplace_back(inputs[i], gradients[i]);
      } else if (gradients[i]) {
        Var* sum = AddParam(*sources[i]);
        carried_.push_back(
            {inputs[i], {}, sum, Call("accumulate", {program_.ValueOf(sum), gradients[i]})});
      }
    }
  }

  const Forward& op_;
  Inputs dy_;
  Program& program_;
  Block& step_;
  int states_;
  Block& block_;
  std::set<int64_t> running_sums_;
  std::vector<State> carried_;
  std::vector<std::pair<Value, Var*>> sequences_;  // The gradient of a step output, and its row.
  std::vector<std::pair<int, Value>> stacked_;     // A step input, and the gradient of its row.
};

Value AddTerm(Value sum, Value term, const Attrs&) { return sum + term; }

const Registered kAccumulate = Composite("accumulate", AddTerm);

Define Loop(const char* name) {
  return Define(name).Arity(1, kAnyNumber).Attr("states", 0).Attr("reverse", false).Traits(kLoop);
}

const Registered kRecurrent = Loop("recurrent").Gradients([](const Forward& op, Inputs dy) {
  return GradientLoop(op, dy).Build();
});

// It has no gradient rule; see framework/passes/gradient_loops.h.
const Registered kRecurrentGradient = Loop("recurrent_grad");

}  // namespace
}  // namespace oarlock
