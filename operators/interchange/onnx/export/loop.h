// A loop over time, as Op::body describes it, written as ONNX's Loop. Scan would refuse to make no
// steps, or to go without a sequence.
#pragma once

#include <functional>

#include "operators/interchange/onnx/export/writer.h"
#include "operators/size.h"

namespace oarlock::onnx {

struct StepLoop {
  Size steps;
  Values states;
  Values sequences;
  bool reverse = false;
  bool has_unknown_sizes = false;  // Whether any step output has a size that only a run can tell.
};

// `step` maps the states and a row of each sequence to the next states and the step outputs.
// Returns the last states and those outputs stacked.
Values WriteLoop(Writer& writer, const StepLoop& loop,
                 const std::function<Values(const Values&)>& step);

}  // namespace oarlock::onnx
