// What the patterns share: arithmetic with numbers, however it is spelt.
#pragma once

#include <array>
#include <optional>

#include "framework/passes/recompose.h"

namespace oarlock {

inline bool IsSame(Value a, Value b) { return &a.info() == &b.info(); }
// Whether a number of this type is `exact`, but for being rounded to the type or to six digits in
// float32.
bool IsNear(double number, double exact, DType dtype);

// An operand, and the number that an op adds to it or multiplies it by.
struct WithNumber {
  Value x;
  double number;
};

// These two take a null op too.
std::optional<WithNumber> SplitOffNumber(Lookback& look, const Op* op);
std::optional<WithNumber> AsScaling(Lookback& look, const Op* op);
WithNumber StripScalings(Lookback& look, Value x);

// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;
std::optional<Cubic> AsCubic(Lookback& look, Value y, Value x, int depth = 0);

}  // namespace oarlock
