// Reshaping that several translations share.
#pragma once

#include "operators/ops.h"

namespace oarlock {

inline Sizes ConcatSizes(Sizes first, const Sizes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Reshapes the axes [begin, end) into one.
inline Value MergeAxes(Value x, int begin, int end) {
  if (end == begin + 1) return x;
  return Reshape(x,
                 ConcatSizes(ConcatSizes(SizesOf(x, 0, begin), {Product(SizesOf(x, begin, end))}),
                             SizesOf(x, end, x.rank())));
}

// Reshapes to a matrix whose rows are the first `row_axes` axes.
inline Value AsMatrix(Value x, int row_axes) {
  return MergeAxes(MergeAxes(x, row_axes, x.rank()), 0, row_axes);
}

}  // namespace oarlock
