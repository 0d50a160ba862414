#include "operators/interchange/onnx/import/node_order.h"

#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace oarlock::onnx::importing {
namespace {

// The node's inputs, and what its graphs read from outside.
std::vector<std::string_view> NamesReadBy(const proto::Node& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  for (const proto::Attribute& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const proto::Graph& graph = attribute.g();
    std::unordered_set<std::string_view> own;
    std::vector<std::string_view> read;
    for (const proto::ValueInfo& input : graph.input()) own.insert(input.name());
    for (const proto::Tensor& weight : graph.initializer()) own.insert(weight.name());
    for (const proto::ValueInfo& output : graph.output()) read.emplace_back(output.name());
    for (const proto::Node& inner : graph.node()) {
      own.insert(inner.output().begin(), inner.output().end());
      for (const std::string_view name : NamesReadBy(inner)) read.push_back(name);
    }
    for (const std::string_view name : read) {
      if (!own.contains(name)) names.push_back(name);
    }
  }
  return names;
}

}  // namespace

std::vector<int> DataflowOrder(const Nodes& nodes) {
  std::unordered_map<std::string_view, int> writers;
  for (int index = 0; index < nodes.size(); ++index) {
    for (const std::string& name : nodes[index].output()) {
      if (!name.empty()) writers.emplace(name, index);
    }
  }
  std::vector<int> order;
  std::vector<bool> seen(nodes.size());
  // The nodes that wait, each with the names that it has yet to look up.
  std::vector<std::pair<int, std::vector<std::string_view>>> path;
  const auto visit = [&](int index) {
    if (!seen[index]) path.emplace_back(index, NamesReadBy(nodes[index]));
    seen[index] = true;
  };
  for (int index = 0; index < nodes.size(); ++index) {
    for (visit(index); !path.empty();) {
      auto& [node, names] = path.back();
      if (names.empty()) {
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const auto writer = writers.find(names.back());
      names.pop_back();
      if (writer != writers.end()) visit(writer->second);
    }
  }
  return order;
}

}  // namespace oarlock::onnx::importing
