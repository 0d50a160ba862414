// The Builder that writes ONNX nodes. An op with a rule (rules.h) becomes what that writes, and any
// other composite is expanded, with sizes unknown. Ops on constants are folded, and equal nodes are
// written once.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "operators/interchange/onnx/export/graph.h"

namespace oarlock::onnx {

// What Emit throws for an op that ONNX cannot express.
struct Inexpressible {
  std::string reason;
};

class Writer final : public Builder {
 public:
  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override;

  // One node with one output. An input may be no value.
  Value Write(ValueInfo output, std::string type, const Values& inputs, Attrs attrs = {});
  // Any node. This sets its inputs, outputs, source and graph.
  Values WriteNode(const std::vector<ValueInfo>& outputs, Node node, const Values& inputs);

  // The graph of what `body` writes and returns, inside the one that is being written, if any.
  const Graph& WriteGraph(const std::vector<TensorType>& params,
                          const std::function<Values(const Values&)>& body);

  Value Weight(std::string name, Tensor value);
  // A constant int64 vector.
  Value List(const Ints& numbers);
  Value ValueOf(const GraphValue* value) { return {this, const_cast<GraphValue*>(value)}; }

  const Op* source = nullptr;  // The op of the program that is being translated.
  // For each result of a "dequantize_blocks", that op's inputs and bits.
  std::unordered_map<const GraphValue*, std::pair<Values, int64_t>> block_matrices;
  // For each result of a "round_in_blocks", that op's input and block.
  std::unordered_map<const GraphValue*, std::pair<Value, int64_t>> rounded_rows;

 private:
  struct OpenGraph {
    Graph* graph;
    std::unordered_multimap<size_t, const Node*> written = {};
  };

  Value WriteConstant(Tensor value);
  Value Folded(const OpDef& def, Inputs inputs, const Attrs& attrs, const ValueInfo& output);
  const Node* FindEqual(const Node& node, size_t hash) const;
  const Node& Append(const std::vector<ValueInfo>& outputs, Node node);

  std::deque<GraphValue> graph_values_;
  std::deque<Node> nodes_;
  std::deque<Graph> graphs_;
  std::vector<OpenGraph> open_;
  std::map<std::string, const GraphValue*> small_constants_;  // By their type and bytes.
};

// For values that a Writer made.
inline const GraphValue& GraphValueOf(Value value) {
  return static_cast<const GraphValue&>(value.info());
}
inline Writer& WriterOf(Value value) { return static_cast<Writer&>(value.builder()); }

}  // namespace oarlock::onnx
