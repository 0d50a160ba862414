// Linear quantisation, as in ONNX: an integer code stands for (code - zero) * scale.
//
// The scale and the zero are single numbers, or vectors along `axis`. With a `block`, they have the
// rank of the tensor, and each of their elements serves that many neighbours along `axis`. The zero
// may always be a single number.
#pragma once

#include <cstdint>
#include <utility>

#include "framework/program/value.h"

namespace oarlock {

// Codes with one scale and zero for all, or with one for each position along `axis`.
struct Quantized {
  Value codes;
  Value scale;
  Value zero;
  int64_t axis = 1;
};

// The codes have the type of `zero`: int8, uint8 or int16. They are rounded with ties to even, and
// saturate.
Value Quantize(Value x, Value scale, Value zero, int64_t axis = 1, int64_t block = 0);
// The codes may be int32 too.
Value Dequantize(const Quantized& x, int64_t block = 0);
// uint8 codes, whose range is the least that holds all of `x`, and 0.
Quantized DynamicQuantize(Value x);

constexpr bool IsByteCode(DType dtype) { return dtype == DType::kInt8 || dtype == DType::kUInt8; }
// The lowest and the highest code of a type.
std::pair<double, double> CodeRange(DType dtype);
// The 0-d zero of this type, in the builder of `near`.
Value ZeroCode(Value near, DType dtype);

}  // namespace oarlock
