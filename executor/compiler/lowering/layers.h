// Finds the equal layers of a model in its list of ops. A predictor compiles one of them for each
// new shape and calls it for all, so that compiling takes no longer for a deeper model:
//
//   a = matmul(x, w0); b = relu(a)             layer(in, w) { relu(matmul(in, w)) }
//   c = matmul(b, w1); d = relu(c)      =>     b = layer(x, w0)
//                                              d = layer(b, w1)
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "framework/program.h"

namespace oarlock {

class ProgramAnalysis;

// One of several equal runs of ops.
struct LayerCall {
  size_t first;  // Among the block's steps.
  size_t count;
  const Op* kind;  // The first op of the first equal run.
  // What the ops read from outside, and what later ops read of theirs. The lists of equal runs
  // match.
  std::vector<const Var*> arguments = {};
  std::vector<const Var*> results = {};
  // The constants that the ops read, other than those that are compiled in. They are no arguments.
  // The types of equal runs' weights match.
  std::vector<const Var*> weights = {};
  std::shared_ptr<const std::vector<Tensor>> weight_values = nullptr;
};

// The runs do not overlap. It may read all of the analysis but for its layers.
std::vector<LayerCall> FindLayers(const ProgramAnalysis& analysis, const Block& block);

// Whether a constant argument is a part of the layer's code, as sizes and single numbers are,
// rather than passed to it, as weights are.
inline bool IsCompiledIn(const TensorType& constant) {
  constexpr int64_t kMostIntegers = 256;
  return constant.shape.Count() <= (IsFloat(constant.dtype) ? 1 : kMostIntegers);
}

}  // namespace oarlock
