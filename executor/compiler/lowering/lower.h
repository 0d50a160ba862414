// From a pruned program, and the shapes of its feeds, to a graph for each stage.
#pragma once

#include <functional>
#include <vector>

#include "executor/compiler/lowering/analysis.h"
#include "executor/compiler/lowering/stages.h"
#include "executor/strategy.h"

namespace oarlock {

// All that a graph depends on besides its program, its strategy and the sizes that data gives.
struct Specialization {
  Target target;
  bool check_finite = false;  // Follow each op with a check of what it computed.
  // Whether ops that have a gradient_input use their form that keeps zero gradients zero.
  bool keeps_zeros = false;
  // The shapes of the program's data variables, in the order of Program::vars(), or of a closure's
  // params.
  std::vector<Shape> feed_shapes = {};

  bool operator==(const Specialization&) const = default;
};

struct LowerRequest {
  const ProgramAnalysis& analysis;
  const BuildStrategy& strategy;
  const Specialization& spec;
  const Closure* closure = nullptr;  // If set, it is lowered in place of the program's root.
  // The sizes that the first stages have computed, if they have run already.
  std::vector<Tensor> sizes = {};
  // Compiles and runs each further stage but the last, and returns the sizes that it has computed.
  // What it throws ends the lowering.
  std::function<Tensor(Stage)> run_stage = {};
};

// Returns the last stage.
Stage Lower(const LowerRequest& request);

}  // namespace oarlock
