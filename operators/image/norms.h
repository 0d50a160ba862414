// What passes may ask about a batch norm.
#pragma once

#include <optional>

#include "framework/program.h"

namespace oarlock {

// A batch norm op, with its inputs by name.
struct BatchNormOp {
  Var* x;
  Var* scale;
  Var* bias;
  Var* running_mean;
  Var* running_variance;
  bool is_training;  // It normalizes by the batch's statistics, and not by the running ones.
};

// Returns nothing if the op is not a batch norm.
std::optional<BatchNormOp> AsBatchNorm(const Op& op);

}  // namespace oarlock
