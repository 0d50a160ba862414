// Rounds weights to codes. The codes have the shape of the matrix.
#pragma once

#include "executor/quantizer/layers.h"
#include "operators/quantized/blocks.h"

namespace oarlock::quantizer {

inline constexpr int64_t kNibbleBlock = 32;

// int8 codes from -127 to 127, with a scale for each channel and a zero of 0.
CodeMatrix RoundToBytes(const WeightMatrix& weights);
// Codes from 0 to 15, with a scale and a zero for each kNibbleBlock weights of a channel.
CodeMatrix RoundToNibbles(const WeightMatrix& weights);

// For each channel of the result of RoundToBytes, the sum of the weights that its codes stand for.
Tensor ChannelSums(const CodeMatrix& matrix);

}  // namespace oarlock::quantizer
