// An ONNX graph in memory, before it has names. It may hold nodes that no result needs.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "framework/program.h"

namespace oarlock::onnx {

struct Graph;
struct Node;

// A node's output, a graph's param, or a constant, which belongs to no graph.
struct GraphValue : ValueInfo {
  const Node* producer = nullptr;
  bool is_constant = false;
  std::string name = {};  // Only a weight has one.
};

struct Node {
  // An operator of opset 18, or as in "com.microsoft.MatMulNBits" one of another domain. Empty if
  // the node stands for what ONNX cannot express.
  std::string type;
  std::vector<const GraphValue*> inputs;  // Null leaves an optional one out.
  Attrs attrs = {};
  std::vector<std::pair<std::string, const Graph*>> subgraphs = {};
  // For a node without a type, the reason why ONNX cannot express it. For any other, an error
  // message that becomes part of its name, which runtimes show when the node fails.
  std::string message = {};
  const GraphValue* key = nullptr;  // Random nodes are equal only if their keys are.
  const Op* source = nullptr;
  const Graph* graph = nullptr;
  std::vector<const GraphValue*> outputs = {};
};

// It may read the values of the graphs around it. Each result is an output of one of its own nodes,
// and no two are the same.
struct Graph {
  std::vector<const GraphValue*> params;
  std::vector<const Node*> nodes;
  std::vector<const GraphValue*> results;
};

}  // namespace oarlock::onnx
