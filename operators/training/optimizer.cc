#include "operators/training/optimizer.h"

#include "operators/ops.h"

namespace oarlock {
namespace {

std::vector<Var*> VarsOf(const Values& values) {
  std::vector<Var*> vars;
  for (const Value value : values) vars.push_back(&VarOf(value));
  return vars;
}

// Writes the op's results over `targets`: in every run, or only in those where `due` holds.
void Overwrite(const Values& targets, const std::string& op, const Values& inputs,
               const Attrs& attrs, Value due) {
  if (!due) {
    ProgramOf(targets.front()).Append(FindOp(op), VarsOf(inputs), attrs, VarsOf(targets));
    return;
  }
  const Values results = CallMany(op, inputs, attrs);
  for (size_t i = 0; i < targets.size(); ++i)
    Assign(Where(due, results.at(i), targets[i]), targets[i]);
}

}  // namespace

Value State(Program& main, const std::string& name, Value first) {
  Program& startup = ProgramOf(first);
  Require(&startup != &main, "the first value of '", name,
          "' must be built in the startup program");
  const Value state = main.Persistable(name, first.info());
  Assign(first, startup.Persistable(name, first.info()));
  return state;
}

Value Parameter(Program& main, const std::string& name, Value first) {
  const Value parameter = State(main, name, first);
  for (Program* program : {&main, &ProgramOf(first)}) {
    program->GetVar(name).is_parameter = true;
    program->GetVar(name).stop_gradient = false;
  }
  return parameter;
}

Optimizer Sgd(double learning_rate) { return {"sgd", {}, {}, learning_rate}; }

Optimizer Adam(double learning_rate, double beta1, double beta2, double epsilon) {
  return {"adam",
          {{"beta1", beta1}, {"beta2", beta2}, {"epsilon", epsilon}},
          {"moment1", "moment2"},
          learning_rate};
}

void ApplyGradients(const std::vector<ParameterGradient>& pairs, const Optimizer& optimizer,
                    Program& startup, Value due) {
  Require(!pairs.empty(), "minimize: the loss depends on no trainable parameter");
  Program& main = ProgramOf(pairs.front().parameter);
  CursorGuard cursor(main);
  cursor->role = Role::kUpdate;
  const auto state = [&](const std::string& name, const Tensor& fill, const Shape& shape) {
    // An optimizer that serves several losses has one set of states.
    if (main.FindVar(name) != nullptr) return main.Persistable(name, {fill.dtype(), shape});
    return State(main, name, BroadcastTo(startup.Constant(fill), SizesOf(shape)));
  };

  Values gradients;
  for (const auto& pair : pairs) gradients.push_back(pair.gradient);
  if (optimizer.clip_norm)
    gradients = CallMany("clip_by_global_norm", gradients, {{"clip_norm", *optimizer.clip_norm}});
  const Value rate = state(optimizer.name + ".learning_rate",
                           Tensor::Scalar(DType::kFloat64, optimizer.learning_rate), {});
  const Value steps =
      state(optimizer.name + ".step", Tensor::Scalar(DType::kInt64, int64_t{0}), {});
  const Value step = steps + 1;
  Assign(due ? Where(due, step, steps) : step, steps);

  for (size_t i = 0; i < pairs.size(); ++i) {
    const Value parameter = pairs[i].parameter;
    const std::string& name = VarOf(parameter).name;
    if (optimizer.weight_decay != 0)
      gradients[i] = gradients[i] + parameter * optimizer.weight_decay;
    Values inputs = {parameter, gradients[i], rate, step};
    Attrs attrs = optimizer.attrs;
    if (const auto found = optimizer.specials.find(name); found != optimizer.specials.end()) {
      const Optimizer::Special& special = found->second;
      if (special.rate_factor != 1) inputs[2] = rate * special.rate_factor;
      for (const auto& [key, value] : special.attrs) attrs.Set(key, value);
    }
    Values targets = {parameter};
    for (const std::string& kind : optimizer.states) {
      targets.push_back(state(Str(name, '.', optimizer.name, '.', kind),
                              Tensor::Scalar(parameter.dtype(), optimizer.first_state),
                              parameter.shape()));
      inputs.push_back(targets.back());
    }
    Overwrite(targets, optimizer.op, inputs, attrs, due);
  }
}

std::vector<ParameterGradient> Minimize(Value loss, const Optimizer& optimizer, Program& startup) {
  auto pairs = AppendBackward(loss);
  ApplyGradients(pairs, optimizer, startup);
  return pairs;
}

}  // namespace oarlock
