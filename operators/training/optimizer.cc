#include "operators/training/optimizer.h"

#include <utility>

#include "framework/float_conversion.h"
#include "operators/ops.h"
#include "operators/training/lazy_rows.h"
#include "operators/training/updates.h"

namespace oarlock {
namespace {

std::vector<Var*> VarsOf(const Values& values) {
  std::vector<Var*> vars;
  for (const Value value : values) vars.push_back(&VarOf(value));
  return vars;
}

// Writes the op's results over `targets`: in every run, or only in those where `condition` holds.
void Overwrite(const Values& targets, const std::string& op, const Values& inputs,
               const Attrs& attrs, Value condition) {
  if (!condition) {
    ProgramOf(targets.front()).Append(FindOp(op), VarsOf(inputs), attrs, VarsOf(targets));
    return;
  }
  const Values results = CallMany(op, inputs, attrs);
  for (size_t i = 0; i < targets.size(); ++i)
    Assign(Where(condition, results.at(i), targets[i]), targets[i]);
}

// As Overwrite, but only in the rows that the step has used. Where the program does not tell their
// ids, those are the rows whose gradient is not all zeros.
void OverwriteUsedRows(const Values& targets, const std::string& op, Values inputs,
                       const Attrs& attrs, Value condition, DefUse& def_use) {
  const Value gradient = inputs[update_input::kGradient];
  Value ids = IdsInGradient(gradient, def_use);
  if (!ids) {
    const Value used = NotEqual(Sum(Abs(gradient), {1}, kKeepDims), 0);
    return Overwrite(targets, op, inputs, attrs, condition ? used & condition : used);
  }
  if (condition) ids = Where(condition, ids, -1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i != update_input::kRate && i != update_input::kStep)
      inputs[i] = Call("gather", {inputs[i], ids});
  }
  // Equal ids have equal rows, so it does not matter which of them is written last.
  const Values rows = CallMany(op, inputs, attrs);
  for (size_t i = 0; i < targets.size(); ++i)
    Overwrite({targets[i]}, "scatter", {targets[i], ids, rows.at(i)}, {}, {});
}

// The states that each update op takes, in its order. Checkpoints hold them under these names.
std::vector<std::string> StateNames(const std::string& op, const StateOptions& options) {
  static const std::map<std::string, std::vector<std::string>> kStates = {
      {"sgd", {}},
      {"momentum", {"velocity"}},
      {"adam", {"moment1", "moment2"}},
      {"adamw", {"moment1", "moment2"}},
      {"adamax", {"moment", "inf_norm"}},
      {"nadam", {"moment1", "moment2"}},
      {"radam", {"moment1", "moment2"}},
      {"adagrad", {"moment"}},
      {"adadelta", {"avg_squared_grad", "avg_squared_update"}},
      {"rmsprop", {"momentum", "mean_square"}},
      {"lamb", {"moment1", "moment2"}},
  };
  const auto found = kStates.find(op);
  Require(found != kStates.end(), "no optimizer has the update op '", op, "'");
  Require(!options.amsgrad || op == "adam" || op == "adamw", op, " has no AMSGrad form");
  Require(!options.centered || op == "rmsprop", op, " has no centered form");
  std::vector<std::string> states = found->second;
  if (options.amsgrad) states.emplace_back("moment2_max");
  if (options.centered) states.emplace_back("mean_grad");
  return states;
}

Attrs AdamAttrs(double beta1, double beta2, double epsilon) {
  return {{"beta1", beta1}, {"beta2", beta2}, {"epsilon", epsilon}};
}

}  // namespace

Value State(Program& main, const std::string& name, Value first) {
  Program& startup = ProgramOf(first);
  Require(&startup != &main, "the first value of '", name,
          "' must be built in the startup program");
  const Value state = main.Persistable(name, first.info());
  Assign(first, startup.Persistable(name, first.info()));
  startup.GetVar(name).has_first_value = true;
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

Optimizer MakeOptimizer(const std::string& op, double learning_rate, Attrs attrs,
                        const StateOptions& options) {
  return {.op = op,
          .attrs = std::move(attrs),
          .states = StateNames(op, options),
          .learning_rate = learning_rate,
          .first_state = options.initial_accumulator_value,
          .lazy_mode = options.lazy_mode};
}

Optimizer Sgd(double learning_rate) { return MakeOptimizer("sgd", learning_rate); }

Optimizer Momentum(double learning_rate, double momentum, bool use_nesterov) {
  return MakeOptimizer("momentum", learning_rate,
                       {{"momentum", momentum}, {"use_nesterov", use_nesterov}});
}

Optimizer Adam(double learning_rate, double beta1, double beta2, double epsilon, bool amsgrad,
               bool lazy_mode) {
  return MakeOptimizer("adam", learning_rate, AdamAttrs(beta1, beta2, epsilon),
                       {.amsgrad = amsgrad, .lazy_mode = lazy_mode});
}

Optimizer AdamW(double learning_rate, double beta1, double beta2, double epsilon,
                double weight_decay, bool amsgrad, bool lazy_mode) {
  return MakeOptimizer("adamw", learning_rate,
                       AdamAttrs(beta1, beta2, epsilon).Set("weight_decay", weight_decay),
                       {.amsgrad = amsgrad, .lazy_mode = lazy_mode});
}

Optimizer Adamax(double learning_rate, double beta1, double beta2, double epsilon) {
  return MakeOptimizer("adamax", learning_rate, AdamAttrs(beta1, beta2, epsilon));
}

Optimizer NAdam(double learning_rate, double beta1, double beta2, double epsilon,
                double momentum_decay) {
  return MakeOptimizer("nadam", learning_rate,
                       AdamAttrs(beta1, beta2, epsilon).Set("momentum_decay", momentum_decay));
}

Optimizer RAdam(double learning_rate, double beta1, double beta2, double epsilon) {
  return MakeOptimizer("radam", learning_rate, AdamAttrs(beta1, beta2, epsilon));
}

Optimizer Adagrad(double learning_rate, double epsilon, double initial_accumulator_value) {
  return MakeOptimizer("adagrad", learning_rate, {{"epsilon", epsilon}},
                       {.initial_accumulator_value = initial_accumulator_value});
}

Optimizer Adadelta(double learning_rate, double epsilon, double rho) {
  return MakeOptimizer("adadelta", learning_rate, {{"epsilon", epsilon}, {"rho", rho}});
}

Optimizer RmsProp(double learning_rate, double rho, double epsilon, double momentum,
                  bool centered) {
  return MakeOptimizer("rmsprop", learning_rate,
                       {{"rho", rho}, {"epsilon", epsilon}, {"momentum", momentum}},
                       {.centered = centered});
}

Optimizer Lamb(double learning_rate, double lamb_weight_decay, double beta1, double beta2,
               double epsilon, bool always_adapt) {
  return MakeOptimizer("lamb", learning_rate,
                       AdamAttrs(beta1, beta2, epsilon)
                           .Set("weight_decay", lamb_weight_decay)
                           .Set("always_adapt", always_adapt));
}

void ApplyGradients(const std::vector<ParameterGradient>& pairs, const Optimizer& optimizer,
                    Program& startup, Value condition) {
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
  const auto counted = [&](Value steps) {
    const Value next = steps + 1;
    Assign(condition ? Where(condition, next, steps) : next, steps);
    return next;
  };
  const Value step =
      counted(state(optimizer.name + ".step", Tensor::Scalar(DType::kInt64, int64_t{0}), {}));

  const auto lazy = optimizer.lazy_mode ? SparseTables(main) : std::unordered_set<const Var*>();
  DefUse def_use = lazy.empty() ? DefUse() : DefUse(main);
  for (size_t i = 0; i < pairs.size(); ++i) {
    const Value stored = pairs[i].parameter;
    const std::string& name = VarOf(stored).name;
    Value parameter = stored;
    // Small steps would be lost in 16 bits, so they go to a float32 master copy. That starts afresh
    // wherever it does not round to the parameter: at the first step, and after a load.
    if (IsShortFloat(stored.dtype())) {
      parameter = state(Str(name, '.', optimizer.name, ".master"),
                        Tensor::Scalar(DType::kFloat32, 0.0), stored.shape());
      const Value is_current = Equal(Cast(parameter, stored.dtype()), stored);
      Assign(Where(is_current, parameter, Cast(stored, DType::kFloat32)), parameter);
      gradients[i] = Cast(gradients[i], DType::kFloat32);
    }
    if (optimizer.weight_decay != 0)
      gradients[i] = gradients[i] + parameter * optimizer.weight_decay;
    Var* own_steps = main.FindVar(Str(name, '.', optimizer.name, ".step"));
    Values inputs = {parameter, gradients[i], rate,
                     own_steps != nullptr ? counted(main.ValueOf(own_steps)) : step};
    Attrs attrs = optimizer.attrs;
    if (const auto found = optimizer.specials.find(name); found != optimizer.specials.end()) {
      const Optimizer::Special& special = found->second;
      if (special.rate_factor != 1) inputs[update_input::kRate] = rate * special.rate_factor;
      for (const auto& [key, value] : special.attrs) attrs.Set(key, value);
    }
    Values targets = {parameter};
    for (const std::string& kind : optimizer.states) {
      targets.push_back(state(Str(name, '.', optimizer.name, '.', kind),
                              Tensor::Scalar(parameter.dtype(), optimizer.first_state),
                              parameter.shape()));
      inputs.push_back(targets.back());
    }
    if (lazy.contains(&VarOf(stored))) {
      OverwriteUsedRows(targets, optimizer.op, inputs, attrs, condition, def_use);
    } else {
      Overwrite(targets, optimizer.op, inputs, attrs, condition);
    }
    if (IsShortFloat(stored.dtype())) Assign(Cast(parameter, stored.dtype()), stored);
  }
}

std::vector<ParameterGradient> Minimize(Value loss, const Optimizer& optimizer, Program& startup) {
  const Program& main = ProgramOf(loss);
  Require(main.loss() != VarOf(loss).name || main.FindVar(optimizer.name + ".step") == nullptr,
          "minimize: '", optimizer.name, "' minimizes '", main.loss(),
          "' already, and a second call would take two steps in each run");
  auto pairs = AppendBackward(loss);
  ApplyGradients(pairs, optimizer, startup);
  return pairs;
}

}  // namespace oarlock
