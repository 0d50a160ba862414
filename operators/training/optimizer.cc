#include "operators/training/optimizer.h"

#include "operators/ops.h"

namespace oarlock {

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
                    Program& startup) {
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
  const Value step = state(optimizer.name + ".step", Tensor::Scalar(DType::kInt64, int64_t{0}), {});
  Assign(step + 1, step);

  for (size_t i = 0; i < pairs.size(); ++i) {
    Var& parameter = VarOf(pairs[i].parameter);
    if (optimizer.weight_decay != 0)
      gradients[i] = gradients[i] + pairs[i].parameter * optimizer.weight_decay;
    std::vector<Var*> inputs = {&parameter, &VarOf(gradients[i]), &VarOf(rate), &VarOf(step)};
    std::vector<Var*> outputs = {&parameter};
    for (const std::string& kind : optimizer.states) {
      outputs.push_back(&VarOf(state(Str(parameter.name, '.', optimizer.name, '.', kind),
                                     Tensor::Scalar(parameter.dtype, 0.0), parameter.shape)));
      inputs.push_back(outputs.back());
    }
    main.Append(FindOp(optimizer.op), inputs, optimizer.attrs, outputs);
  }
}

std::vector<ParameterGradient> Minimize(Value loss, const Optimizer& optimizer, Program& startup) {
  auto pairs = AppendBackward(loss);
  ApplyGradients(pairs, optimizer, startup);
  return pairs;
}

}  // namespace oarlock
