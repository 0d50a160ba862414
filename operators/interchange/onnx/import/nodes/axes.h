// ONNX gives most ops their axes as an input. Exporters make it a constant, but it need not be one.
#pragma once

#include "operators/interchange/onnx/import/node.h"

namespace oarlock::onnx::importing {

// Returns the axes counted from the start, in the order given. None may be named twice.
Ints CheckedAxes(const Ints& axes, int rank);
// begin, ..., end - 1.
Ints AxisRange(int begin, int end);
// A bool vector that tells, for each of `rank` axes, whether it is among `axes`.
Value AxesMask(Node& node, Value axes, int rank);

// Gives a static length to a vector whose length decides the rank of the output, which is
// `rank_without` plus `sign` times that length. If only a run can tell the length, the file must
// declare that rank.
Value WithStaticLength(Node& node, Value vector, int rank_without = 0, int sign = 1);

// The axes of an op that takes a value for each, as Slice does. Where only a run can tell them, the
// op works along every axis, with a neutral value for those that are not named.
class AxesArgument {
 public:
  // Without `axes`, they are the first `count`.
  AxesArgument(Node& node, Value axes, int rank, int count);

  const Ints& axes() const { return axes_; }
  // Turns a vector with a value for each named axis into one with a value for each of `axes()`.
  Value PerAxis(Value values, const Term& neutral) const;

 private:
  Ints axes_;
  Value unknown_;
};

// The sizes of `x` at the positions where `dropped` is false. It must have `count` trues.
Value SizesWithout(Value x, Value dropped, int64_t count);

}  // namespace oarlock::onnx::importing
