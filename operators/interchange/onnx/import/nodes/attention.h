// What ONNX's attention and rotary embedding share with those of ONNX Runtime. Tensors are
// [batch, heads, length, width], unless a comment says otherwise.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "operators/ops.h"

namespace oarlock::onnx::importing {

// The bias of a key that a query does not see.
inline constexpr double kHidden = -std::numeric_limits<double>::infinity();

// From and to [batch, length, heads * width].
Value SplitHeads(Value x, const Size& heads);
Value MergeHeads(Value x);

struct Attention {
  // The scores, the capped scores, those with the bias, and the weights. A hidden key takes no part
  // in the last two, whatever it holds.
  Values ScoreStages() const;
  Value Output() const;

  Value query;
  // Each of their heads may serve several consecutive heads of the query.
  Value key;
  Value value;
  Value bias = {};                   // If there is one, it is added to the scores.
  std::optional<double> scale = {};  // By default, 1 / sqrt(width).
  double cap = 0;                    // If it is positive, tanh bounds the scores to it.
  Value sinks = {};                  // For each head, a further score whose value is zero.
};

// Turns the first `width` elements of each head in pairs, or all of them if there is no width. A
// pair is two neighbours if `interleaved`, and else one element of each half. `cos` and `sin` are
// [batch, length, pairs].
Value Rotated(Value x, Value cos, Value sin, bool interleaved, const std::optional<Size>& width);

}  // namespace oarlock::onnx::importing
