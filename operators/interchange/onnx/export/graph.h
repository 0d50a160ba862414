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
struct Item : ValueInfo {
  const Node* producer = nullptr;
  bool is_constant = false;
  std::string name = {};  // Of a weight.
};

struct Node {
  // An operator of opset 18. Empty if the node stands for what ONNX cannot express.
  std::string type;
  std::vector<const Item*> inputs;  // Null leaves an optional one out.
  Attrs attrs = {};
  std::vector<std::pair<std::string, const Graph*>> subgraphs = {};
  // Without a type, the reason. With one, what it means if this node fails: that becomes part of
  // its name, which runtimes put in their errors.
  std::string remark = {};
  const Op* source = nullptr;
  const Graph* graph = nullptr;
  std::vector<const Item*> outputs = {};
};

// It may read the items of the graphs around it. Its results are different outputs of its own
// nodes.
struct Graph {
  std::vector<const Item*> params;
  std::vector<const Node*> nodes;
  std::vector<const Item*> results;
};

}  // namespace oarlock::onnx
