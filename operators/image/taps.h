// Windows along one axis, whose taps are listed in a table of indices, [length, taps]. Resizing,
// adaptive pooling and the depth of a 3-D convolution are built from them. There are four ops:
//
//   blend         y[i] = sum over k of weights[i, k] * x[indices[i, k]]
//   spread_blend  its transpose. In both, an index outside the axis stands for no tap.
//   pick_along    y[i] = values[j], where j is the first of indices[i] at which x is greatest
//   spread_along  its transpose. In both, indices are clamped, and NaN is the greatest number.
//
// Only the mapped tensor takes a gradient. No result depends on the order of the other axes.
#pragma once

#include "framework/program/value.h"
#include "operators/size.h"

namespace oarlock {

Value Blend(Value x, int axis, Value indices, Value weights);
// `size` is that of the result along the axis.
Value SpreadBlend(Value y, int axis, Value indices, Value weights, const Size& size);
Value WindowMaxima(Value x, int axis, Value indices);

// Whether it is one of the four.
bool HasTapTable(const OpDef& def);

}  // namespace oarlock
