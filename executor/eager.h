// The builder that computes each op as it is written.
#pragma once

#include <deque>
#include <functional>
#include <vector>

#include "framework/inference.h"
#include "framework/program.h"

namespace oarlock {

// All of its values are constants: their elements are `info().known`.
class EagerBuilder final : public Builder {
 public:
  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override {
    attrs = def.Check(inputs.size(), attrs);
    if (def.lowering) return def.lowering(inputs, attrs);
    ValueInfo& output = values_.emplace_back(InferOutputs(def, inputs, attrs).front());
    if (!output.known) output.known = Evaluate(def, inputs, attrs, output);
    return {{this, &output}};
  }

 private:
  std::deque<ValueInfo> values_;
};

// The op's outputs, from what `known` gives for its inputs. None if the op must be left to a run:
// an input is not known, it has blocks or effects, it fails, or an output has too many elements.
std::vector<Tensor> ComputeOutputs(const Op& op, const std::function<Tensor(Var&)>& known,
                                   int64_t most_elements);

}  // namespace oarlock
