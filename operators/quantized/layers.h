// Products and convolutions of quantised operands. They add in int32, which is exact, and return
// those sums as codes whose scale is the product of the operands' scales.
#pragma once

#include "operators/quantized/quantize.h"

namespace oarlock {

// As MatMul. A vector of zeros goes with the rows of `a`, or with the columns of `b`. Zeros of a
// higher rank broadcast against their operand.
Value MatMulOfCodes(Value a, Value b, Value a_zero, Value b_zero);
// As "conv", whose attributes it takes. `w_zero` may have a number for each filter.
Value ConvOfCodes(Value x, Value w, Value x_zero, Value w_zero, const Attrs& attrs);

// The first operand has one scale, and the second may have one for each column or filter.
Quantized QuantizedMatMul(const Quantized& a, const Quantized& b);
Quantized QuantizedConv(const Quantized& x, const Quantized& w, const Attrs& attrs);

}  // namespace oarlock
