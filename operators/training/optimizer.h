// Parameters and optimizers. The startup program gives persistables their first values:
//
//   Program main, startup;
//   Value w = Parameter(main, "w", Normal(RandomKey(startup), {3, 1}, 0, 0.1));
//   Value loss = MseLoss(MatMul(main.Data("x", {-1, 3}), w), main.Data("y", {-1, 1}));
//   Minimize(loss, Adam(1e-2), startup);
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "framework/passes/backward.h"
#include "framework/program.h"

namespace oarlock {

// Declares a persistable in `main`, and has the startup program, in which `first` was built, set it
// to `first`.
Value State(Program& main, const std::string& name, Value first);
// As State, but the persistable is a trainable parameter.
Value Parameter(Program& main, const std::string& name, Value first);

struct Optimizer {
  std::string op;  // An update op, with the signature in training/updates.h.
  Attrs attrs;
  std::vector<std::string> states;  // The names of the tensors that it keeps for each parameter.
  double learning_rate = 1e-3;
  std::optional<double> clip_norm = {};  // A limit on the norm of all gradients together.
  double weight_decay = 0;               // Added to each gradient, times its parameter.
  // Its persistables are "<name>.learning_rate", "<name>.step" and "<parameter>.<name>.<state>".
  // If the program declares "<parameter>.<name>.step", that parameter counts its steps there.
  std::string name = op;
  double first_state = 0;  // The first value of every element of the states.

  // How one parameter's update differs from the rest.
  struct Special {
    double rate_factor = 1;
    Attrs attrs;  // In place of the optimizer's attributes of the same names.
  };
  std::map<std::string, Special> specials = {};  // By the parameter's name.

  // For a table whose every lookup is Call("embedding", {ids, table}, {{"sparse", true}}), a step
  // changes only the rows that it has used, in the table and in its states.
  bool lazy_mode = false;
};

// These have the algorithms and the defaults of Paddle's optimizers of the same names.
Optimizer Sgd(double learning_rate = 1e-3);
Optimizer Momentum(double learning_rate = 1e-3, double momentum = 0.9, bool use_nesterov = false);
Optimizer Adam(double learning_rate = 1e-3, double beta1 = 0.9, double beta2 = 0.999,
               double epsilon = 1e-8, bool amsgrad = false, bool lazy_mode = false);
// This decay shrinks the parameters directly, where Optimizer::weight_decay is added to the
// gradients.
Optimizer AdamW(double learning_rate = 1e-3, double beta1 = 0.9, double beta2 = 0.999,
                double epsilon = 1e-8, double weight_decay = 0.01, bool amsgrad = false,
                bool lazy_mode = false);
Optimizer Adamax(double learning_rate = 1e-3, double beta1 = 0.9, double beta2 = 0.999,
                 double epsilon = 1e-8);
Optimizer NAdam(double learning_rate = 2e-3, double beta1 = 0.9, double beta2 = 0.999,
                double epsilon = 1e-8, double momentum_decay = 0.004);
Optimizer RAdam(double learning_rate = 1e-3, double beta1 = 0.9, double beta2 = 0.999,
                double epsilon = 1e-8);
Optimizer Adagrad(double learning_rate, double epsilon = 1e-6,
                  double initial_accumulator_value = 0);
Optimizer Adadelta(double learning_rate = 1e-3, double epsilon = 1e-6, double rho = 0.95);
Optimizer RmsProp(double learning_rate, double rho = 0.95, double epsilon = 1e-6,
                  double momentum = 0, bool centered = false);
Optimizer Lamb(double learning_rate = 1e-3, double lamb_weight_decay = 0.01, double beta1 = 0.9,
               double beta2 = 0.999, double epsilon = 1e-6, bool always_adapt = false);

// The arguments of the functions above that determine an optimizer's states and which of their rows
// change, and are not attributes of its update op.
struct StateOptions {
  bool amsgrad = false;
  bool centered = false;
  double initial_accumulator_value = 0;
  bool lazy_mode = false;
};

// Makes one of the optimizers above from the name of its update op, and fills in Optimizer::states.
Optimizer MakeOptimizer(const std::string& op, double learning_rate, Attrs attrs = {},
                        const StateOptions& options = {});

// Appends one step. `condition`, if given, is a 0-d bool: a run in which it is false leaves the
// parameters, the states and the step count as they were.
void ApplyGradients(const std::vector<ParameterGradient>& pairs, const Optimizer& optimizer,
                    Program& startup, Value condition = {});

// AppendBackward, then ApplyGradients.
std::vector<ParameterGradient> Minimize(Value loss, const Optimizer& optimizer, Program& startup);

}  // namespace oarlock
