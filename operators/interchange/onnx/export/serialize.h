// Turns a graph into the bytes of an ONNX file.
#pragma once

#include <string>
#include <vector>

#include "executor/convert/onnx/export.h"
#include "executor/convert/onnx/graph.h"

namespace oarlock::onnx {

// Keeps the nodes that the results need, and fails if ONNX cannot express some of them. `inputs`
// and `outputs` name the graph's params and results.
Exported Serialize(const Graph& graph, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs);

}  // namespace oarlock::onnx
