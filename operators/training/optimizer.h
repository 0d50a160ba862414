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

// Declares a persistable in `main`, which the program of `first` sets to that value.
Value State(Program& main, const std::string& name, Value first);
// The same, and trainable.
Value Parameter(Program& main, const std::string& name, Value first);

struct Optimizer {
  std::string op;  // An update, as training/updates.cc describes.
  Attrs attrs;
  std::vector<std::string> states;  // What it keeps for each parameter.
  double learning_rate = 1e-3;
  std::optional<double> clip_norm = {};  // Of all the gradients together.
  double weight_decay = 0;               // Added to each gradient, times its parameter.
  // Its persistables are "<name>.learning_rate", "<name>.step" and "<parameter>.<name>.<state>".
  std::string name = op;
  double first_state = 0;  // What every element of the states starts as.

  // How one parameter's update differs from the rest.
  struct Special {
    double rate_factor = 1;
    Attrs attrs;  // In place of the optimizer's attributes of the same names.
  };
  std::map<std::string, Special> specials = {};  // By the parameter's name.
};

Optimizer Sgd(double learning_rate);
Optimizer Adam(double learning_rate, double beta1 = 0.9, double beta2 = 0.999,
               double epsilon = 1e-8);

// Appends one step. `due`, if given, is a 0-d bool: a run in which it is false leaves the
// parameters, the states and the step count as they were.
void ApplyGradients(const std::vector<ParameterGradient>& pairs, const Optimizer& optimizer,
                    Program& startup, Value due = {});

// AppendBackward, then ApplyGradients.
std::vector<ParameterGradient> Minimize(Value loss, const Optimizer& optimizer, Program& startup);

}  // namespace oarlock
