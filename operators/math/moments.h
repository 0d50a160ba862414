// The mean and the variance, as `var`, `std` and the layers that normalise compute them.
//
// A constant input has exactly its value as the mean, and no square overflows, however large the
// elements are.
#pragma once

#include <functional>

#include "framework/program/value.h"

namespace oarlock {

// The sets of elements that statistics are taken over. The results of `reduce` broadcast against
// its input.
struct Sets {
  std::function<Value(const char* reduction, Value x)> reduce;
  Value count;
  Value member;  // Any one element of each set, or 0 for an empty set.
};

// The sets that run along the axes for which `reduced` is set.
Sets SetsAlong(Value x, const std::vector<bool>& reduced);

struct Moments {
  Value mean;
  // The members below describe the input multiplied by this power of two. It is 1 unless the set
  // spreads so widely that squares could overflow.
  Value scale;
  Value centred;
  Value squares;  // The sum of the squares of `centred`.
  Value variance;

  // The factor that turns `centred` into the standardised input.
  Value InverseDeviation(double epsilon) const;
};

Moments MomentsOf(Value x, const Sets& sets);

}  // namespace oarlock
