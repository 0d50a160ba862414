#include "operators/interchange/onnx/export/writer.h"

#include <algorithm>
#include <utility>

#include "framework/program/evaluate.h"
#include "framework/program/handles.h"
#include "framework/program/inference.h"
#include "framework/program/widen.h"
#include "operators/interchange/onnx/export/rules.h"

namespace oarlock::onnx {
namespace {

// Equal constants of up to this many elements are stored once. Constant folding may add this many
// elements to those of an op's inputs.
constexpr int64_t kSmallConstant = 64;

bool AreConstants(Inputs inputs) {
  return std::ranges::all_of(inputs, [](Value x) { return GraphValueOf(x).is_constant; });
}

// A composite with a shape rule of its own may need these sizes in its lowering.
bool AreSizesKnown(const OpDef& def, Inputs inputs) {
  return std::ranges::all_of(inputs, [](Value x) { return x.shape().IsKnown(); }) &&
         (!def.size_input || inputs[*def.size_input].info().IsConstant());
}

}  // namespace

Values Writer::Emit(const OpDef& def, Inputs inputs, Attrs attrs) {
  attrs = def.Check(inputs.size(), attrs);
  if (def.name == "constant") return {WriteConstant(attrs.Get<Tensor>("value"))};
  if (NeedsWidening(def, inputs, attrs)) return EmitWidened(*this, def, inputs, attrs);
  const Rule* rule = FindRule(def.name);
  if (def.lowering && !def.shape_rule && (rule == nullptr || AreConstants(inputs)))
    return def.lowering(inputs, attrs);

  const Site site{*this, def, inputs, attrs, InferOutputs(def, inputs, attrs)};
  if (site.outputs.size() == 1) {
    if (const Value folded = Folded(def, inputs, attrs, site.output())) return {folded};
  }
  if (rule != nullptr) {
    if (Written written = (*rule)(site); !written.values.empty()) return std::move(written.values);
  }
  if (!def.lowering) throw Inexpressible{Str("the primitive ", def.name, " has no ONNX form")};
  if (def.shape_rule && !AreSizesKnown(def, inputs))
    throw Inexpressible{Str(def.name, " converts only where its sizes are known")};
  return def.lowering(inputs, attrs);
}

// The op's result as a constant, or no value. A result that is much larger than the inputs is not
// folded, so that a broadcast does not swell the file.
Value Writer::Folded(const OpDef& def, Inputs inputs, const Attrs& attrs, const ValueInfo& output) {
  if (output.IsConstant()) return WriteConstant(output.known);
  // ONNX Runtime would drop an Expand from a size of 1 to a size of 0.
  if (output.shape.IsKnown() && output.shape.Count() == 0) return WriteConstant(Tensor(output));
  if (def.lowering) return {};
  // A weight of a storage type keeps that type in the file.
  if (&def == ops::kCast && IsStorageType(inputs[0].dtype()) &&
      !GraphValueOf(inputs[0]).name.empty())
    return {};
  int64_t most = kSmallConstant;
  for (const Value input : inputs) most += input.shape().IsKnown() ? input.shape().Count() : 0;
  const std::vector<Tensor> folded = TryFold(def, inputs, attrs, {&output, 1}, {most});
  return folded.empty() ? Value() : WriteConstant(folded.front());
}

Value Writer::WriteConstant(Tensor value) {
  if (value.size() > kSmallConstant) return Weight("", std::move(value));
  std::string key = Str(value.type());
  key.append(reinterpret_cast<const char*>(value.data()), value.bytes().size());
  const GraphValue*& stored = small_constants_[key];
  if (stored == nullptr) stored = &GraphValueOf(Weight("", std::move(value)));
  return ValueOf(stored);
}

Value Writer::Weight(std::string name, Tensor value) {
  const TensorType type = value.type();
  return ValueOf(&graph_values_.emplace_back(
      GraphValue{{type, std::move(value)}, nullptr, true, std::move(name)}));
}

Value Writer::List(const Ints& numbers) {
  return WriteConstant(Tensor::Of({std::ssize(numbers)}, numbers));
}

Value Writer::Write(ValueInfo output, std::string type, const Values& inputs, Attrs attrs) {
  return WriteNode({std::move(output)}, {.type = std::move(type), .attrs = std::move(attrs)},
                   inputs)
      .front();
}

Values Writer::WriteNode(const std::vector<ValueInfo>& outputs, Node node, const Values& inputs) {
  size_t hash = CombineHash(std::hash<std::string>()(node.type), node.attrs.Hash());
  for (const Value input : inputs) {
    node.inputs.push_back(input ? &GraphValueOf(input) : nullptr);
    hash = CombineHash(hash, std::hash<const GraphValue*>()(node.inputs.back()));
  }
  const Node* written = node.type.empty() ? nullptr : FindEqual(node, hash);
  if (written == nullptr || written->outputs.size() != outputs.size()) {
    written = &Append(outputs, std::move(node));
    open_.back().written.emplace(hash, written);
  }
  Values values;
  for (const GraphValue* output : written->outputs) values.push_back(ValueOf(output));
  return values;
}

const Node* Writer::FindEqual(const Node& node, size_t hash) const {
  for (const OpenGraph& open : open_) {
    for (auto [entry, end] = open.written.equal_range(hash); entry != end; ++entry) {
      const Node& other = *entry->second;
      if (other.type == node.type && other.inputs == node.inputs && other.attrs == node.attrs &&
          other.subgraphs == node.subgraphs && other.key == node.key) {
        return &other;
      }
    }
  }
  return nullptr;
}

const Node& Writer::Append(const std::vector<ValueInfo>& outputs, Node node) {
  Node& added = nodes_.emplace_back(std::move(node));
  added.source = source;
  added.graph = open_.back().graph;
  for (const ValueInfo& output : outputs)
    added.outputs.push_back(&graph_values_.emplace_back(GraphValue{output, &added}));
  open_.back().graph->nodes.push_back(&added);
  return added;
}

const Graph& Writer::WriteGraph(const std::vector<TensorType>& params,
                                const std::function<Values(const Values&)>& body) {
  Graph& graph = graphs_.emplace_back();
  open_.push_back({&graph});
  Values values;
  for (const TensorType& type : params) {
    graph.params.push_back(&graph_values_.emplace_back(GraphValue{{type}}));
    values.push_back(ValueOf(graph.params.back()));
  }
  for (const Value result : body(values)) {
    const GraphValue* value = &GraphValueOf(result);
    if (value->producer == nullptr || value->producer->graph != &graph ||
        std::ranges::count(graph.results, value) > 0) {
      value = Append({{TensorType(*value)}}, {"Identity", {value}}).outputs.front();
    }
    graph.results.push_back(value);
  }
  open_.pop_back();
  return graph;
}

}  // namespace oarlock::onnx
