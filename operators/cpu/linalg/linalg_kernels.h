// The tuned kernels of the primitives in operators/math/linalg.cc. The steps that a matrix takes
// depend on its size alone: not on its batch, on the threads, or on how many right sides it has.
#pragma once

#include <memory>

#include "framework/program/kernel.h"

namespace oarlock::cpu {

std::unique_ptr<Kernel> MakeLuKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeCholeskyKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeLuSolveKernel(const PrimitiveCall& call);
std::unique_ptr<Kernel> MakeSubstituteKernel(const PrimitiveCall& call);

inline constexpr const char* kSingular = "singular";
inline constexpr const char* kIndefinite = "not positive definite";

// Fails with the message that matrix `index` of a tensor of this shape is `flaw`. The attribute
// "loops" counts the leading axes that are the steps of loops, so that it can name the step.
[[noreturn]] void FailOnMatrix(int64_t index, const Shape& shape, const Attrs& attrs,
                               const char* flaw);

}  // namespace oarlock::cpu
