// A sparse linear map along one axis, and its transpose. Interpolation, adaptive average pooling
// and the depth of a 3-D convolution are such maps.
//
// `indices` and `weights` are [length, taps]. An index outside the axis stands for no tap. The
// weights take no gradient.
#pragma once

#include "framework/program/value.h"
#include "operators/size.h"

namespace oarlock {

// y[i] = sum over k of weights[i, k] * x[indices[i, k]]
Value Blend(Value x, int axis, Value indices, Value weights);
// x[indices[i, k]] += weights[i, k] * y[i], where x starts as zeros and has `size` along the axis.
Value SpreadBlend(Value y, int axis, Value indices, Value weights, const Size& size);

}  // namespace oarlock
