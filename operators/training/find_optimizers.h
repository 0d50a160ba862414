// Finds the optimizers of a program that has been loaded, by the ops that ApplyGradients wrote.
#pragma once

#include <string_view>
#include <vector>

#include "framework/program.h"

namespace oarlock {

// The persistable that holds the learning rate of each optimizer.
std::vector<const Var*> FindLearningRates(const Program& program);

// Optimizer::name, such as "adam_0", from the persistable that holds that optimizer's rate.
std::string_view OptimizerName(const Var& learning_rate);

}  // namespace oarlock
