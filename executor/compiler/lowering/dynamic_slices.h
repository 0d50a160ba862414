// A slice whose start depends on data is lowered to a gather, so that its offset is data and not a
// part of the plan. At most its length ends a stage:
//
//   slice(x, [i, i + 2])      =>      n = the length, which is less than 2 at the end of x
//                                     gather(x, iota(n) + i)
#pragma once

#include "executor/compiler/ir/graph_builder.h"

namespace oarlock {

// The bounds, in[1], are not constant. Returns no value if the start is, so that the slice can be a
// view. `in_step` says that the bounds belong to the step of a StaticRNN, where no stage can end.
// The length must then follow from the bounds, and a run fails if the slice is cut short.
Value LowerDynamicSlice(GraphBuilder& builder, Inputs in, const Attrs& attrs, bool in_step);
// The same for its gradient, whose length is that of in[0]. It never ends a stage.
Value LowerDynamicUnslice(GraphBuilder& builder, Inputs in, const Attrs& attrs);

}  // namespace oarlock
