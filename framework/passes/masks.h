// This pass keeps NaN and infinities in masked-out elements from reaching the gradients.
//
// A mask gives the elements that it drops a gradient of 0. But the gradient rules of the ops before
// the mask multiply that 0 by forward values, and 0 times NaN is NaN. So when a gradient has passed
// through a mask, each such multiplication is replaced by one in which a gradient of 0 always gives
// 0:
//
//   forward:  y = where(mask, x * w, 0)
//   before:   dw = sum(where(mask, dy, 0) * x)
//   after:    dw = sum(masked_multiply(where(mask, dy, 0), x))
//
// The replacement is a little slower, so it is made only where the other factor may hold NaN or an
// infinity. Var::contents records what each variable may hold, and is inferred as ops are appended.
// Fed floats may hold anything, and so may the result of a logarithm or a division.
//
// A loss with the default ignored label is a mask too, but every classifier has one and few ever
// see that label. So those multiplications are only marked, with Op::gradient_input, and are
// replaced in the plans of runs that meet the label.
#pragma once

#include <memory>
#include <span>

#include "framework/program.h"

namespace oarlock {

Contents ContentsOfResults(const Op& op);
// Records that an op writes a value with these contents to the variable.
void MayHold(Var& var, Contents contents);

// Whether the op, or one inside its blocks, masks a value that may hold anything.
bool MasksAnything(const Op& op);

// Makes the replacement described above in `ops`, which a gradient rule has just written from the
// output gradients `dy`. `guard` says whether to replace the ops, only mark them, or do nothing.
void KeepZeros(std::span<const std::unique_ptr<Op>> ops, Inputs dy, Guard guard);

inline constexpr int64_t kDefaultIgnoredLabel = -100;

bool HoldsIgnoredLabel(const Tensor& values);

}  // namespace oarlock
