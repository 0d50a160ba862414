// The constant folder. Inference, the compiler, the importers, the exporter and the predictor all
// fold through it, and differ only in how large a result may be.
#pragma once

#include <deque>
#include <functional>
#include <limits>
#include <span>
#include <vector>

#include "framework/program.h"

namespace oarlock {

struct FoldOptions {
  int64_t most_elements = std::numeric_limits<int64_t>::max();  // The limit for each output.
  // Folding uses the kernel and floating-point mode that a run would, and so gives the same bits.
  Isa isa = Isa::kAuto;
  bool flushes = false;
};

// Whether the op may be computed ahead of a run. An op that checks its data is not folded, so that
// its error is raised by the run.
bool CanFold(const OpDef& def);

// Computes the op's outputs, given their types and checked attributes. Returns none if the op must
// be left to a run: it cannot be folded, an input is not constant, an output is too large, or its
// kernel fails.
std::vector<Tensor> TryFold(const OpDef& def, Inputs inputs, const Attrs& attrs,
                            std::span<const ValueInfo> outputs, const FoldOptions& options);

// As TryFold, for an op of a program. `known` returns the constant value of an input, or no tensor.
std::vector<Tensor> ComputeOutputs(const Op& op, const std::function<Tensor(Var&)>& known,
                                   int64_t most_elements);

// Runs a primitive on the known elements of its inputs, without checking TryFold's conditions.
std::vector<Tensor> Evaluate(const OpDef& def, Inputs inputs, const Attrs& attrs,
                             std::span<const ValueInfo> outputs, const FoldOptions& options = {});

// Computes each op as it is written. The elements of its values are `info().known`.
class FoldingBuilder final : public Builder {
 public:
  explicit FoldingBuilder(const FoldOptions& options = {}) : options_(options) {}

  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override;

 private:
  FoldOptions options_;
  std::deque<ValueInfo> values_;
};

}  // namespace oarlock
