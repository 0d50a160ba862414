// ONNX asks for nodes in the order of their dataflow. Some tools write them in another, and ONNX
// Runtime takes those files.
#pragma once

#include <vector>

#include "operators/interchange/onnx/import/source.h"

namespace oarlock::onnx::importing {

// The indices of the nodes, each after those that it reads from, and otherwise in the file's order.
// In a cycle, some node still comes before one of its inputs.
std::vector<int> DataflowOrder(const Nodes& nodes);

}  // namespace oarlock::onnx::importing
