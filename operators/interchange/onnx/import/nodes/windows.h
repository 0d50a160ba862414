// Reads the attributes of convolutions and pools, whose image is the node's first input.
#pragma once

#include "operators/interchange/onnx/import/node.h"

namespace oarlock::onnx::importing {

// The attributes of our "conv".
Attrs ConvolutionAttrs(Node& node, Value weights);
// Those that our "max_pool" and "avg_pool" share.
Attrs PoolAttrs(Node& node);

}  // namespace oarlock::onnx::importing
