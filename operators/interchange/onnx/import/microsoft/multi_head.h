// What ONNX Runtime's Attention shares with its quantised form and with its other attentions.
#pragma once

#include <optional>

#include "operators/interchange/onnx/import/node.h"

namespace oarlock::onnx::importing {

// The attribute `scale`, for which 0 means the default.
std::optional<double> ScoreScale(Node& node);

// The outputs of an Attention node, given the projection of its input to queries, keys and values.
// `mask`, `past` and `bias` are its inputs of those names, and each may be no value.
Values SelfAttention(Node& node, Value projection, Value mask, Value past, Value bias);

}  // namespace oarlock::onnx::importing
