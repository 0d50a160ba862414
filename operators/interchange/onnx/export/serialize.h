// Turns a graph into the bytes of an ONNX file.
#pragma once

#include <string>
#include <vector>

#include "operators/interchange/onnx/export/export.h"
#include "operators/interchange/onnx/export/graph.h"

namespace oarlock::onnx {

// Keeps the nodes that the results need, and fails if ONNX cannot express some of them. `inputs`
// and `outputs` name the graph's params and results. The file gets all of `metadata` but its
// producer, which is Oarlock.
Exported Serialize(const Graph& graph, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs, const ModelMetadata& metadata = {});

}  // namespace oarlock::onnx
