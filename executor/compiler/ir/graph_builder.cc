#include "executor/compiler/ir/graph_builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "framework/program/handles.h"
#include "framework/program/inference.h"
#include "framework/program/widen.h"

namespace oarlock {
namespace {

bool Sees(const Region* region, const Region* other) {
  for (; region != nullptr; region = region->parent) {
    if (region == other || region->forward == other) return true;
  }
  return false;
}

constexpr size_t kMostComparedBytes = 2048;

}  // namespace

size_t GraphBuilder::SameConstant::operator()(const Tensor& tensor) const {
  const size_t bytes = tensor.bytes().size();
  if (bytes > kMostComparedBytes) return std::hash<const void*>()(tensor.data());
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(tensor.data()), bytes});
}

bool GraphBuilder::SameConstant::operator()(const Tensor& a, const Tensor& b) const {
  return (a.data() == b.data() || a.bytes().size() <= kMostComparedBytes) && a == b;
}

Values GraphBuilder::Emit(const OpDef& def, Inputs inputs, Attrs attrs) {
  if (&def == ops::kConstant) return {AddConstant(attrs.Get<Tensor>("value"))};
  attrs = def.Check(inputs.size(), attrs);
  if (NeedsWidening(def, inputs, attrs)) return EmitWidened(*this, def, inputs, attrs);
  Values resolved;
  if (def.size_input && !inputs[*def.size_input].info().IsConstant()) {
    resolved.assign(inputs.begin(), inputs.end());
    if (const Value output = ResolveSizes(def, resolved, attrs)) return {output};
    inputs = resolved;
  }
  const auto lower = [&] {
    const bool outer = std::exchange(flushes, flushes || def.Is(kFlushes));
    Values outputs = def.lowering(inputs, attrs);
    flushes = outer;
    return outputs;
  };
  if (!def.shape_rule) return lower();
  std::vector<ValueInfo> outputs = InferOutputs(def, inputs, attrs);
  for (const ValueInfo& output : outputs) {
    Require(output.shape.IsKnown(), "a size is out of range");
    output.shape.Count();  // Rejects a shape that is too large.
  }
  if (!def.IsKernel(inputs, graph_.target)) return lower();
  const bool computes = def.view || def.reference || !def.kernels.empty();
  if (outputs.size() == 1 && (outputs[0].IsConstant() || !computes))
    return {AddConstant(outputs[0].known)};
  return AddPrimitive(def, inputs, std::move(attrs), std::move(outputs));
}

Values GraphBuilder::WrapAll(std::span<GraphValue* const> values) {
  Values wrapped;
  wrapped.reserve(values.size());
  for (GraphValue* value : values) wrapped.push_back(Wrap(value));
  return wrapped;
}

Values GraphBuilder::AddPrimitive(const OpDef& def, Inputs inputs, Attrs attrs,
                                  std::vector<ValueInfo> outputs) {
  Node* node = graph_.NewNode({&def, std::move(attrs), {}, {}, source});
  node->flushes = !def.Is(kMovesData) && (flushes || def.Is(kFlushes));
  for (const Value input : inputs) node->inputs.push_back(Unwrap(input));
  for (ValueInfo& output : outputs)
    node->outputs.push_back(graph_.NewValue(std::move(output), region, node));
  return WrapAll(Place(node)->outputs);
}

Node* GraphBuilder::Place(Node* node) {
  const size_t hash = Hash(*node);
  if (Node* equal = reuse ? FindEqual(hash, *node) : nullptr) return equal;
  if (!node->def->Is(kHasEffects)) nodes_[hash].push_back(node);
  for (GraphValue* output : node->outputs) output->region = region;
  region->nodes.push_back(node);
  return node;
}

Value GraphBuilder::AddConstant(const Tensor& tensor) {
  GraphValue*& value = constants_[tensor];
  if (value == nullptr) value = graph_.NewValue({tensor.type(), tensor}, &graph_.root());
  return Wrap(value);
}

GraphValue* GraphBuilder::Intern(GraphValue* constant) {
  return constants_.try_emplace(constant->known, constant).first->second;
}

size_t GraphBuilder::Hash(const Node& node) {
  size_t hash = CombineHash(std::hash<const OpDef*>()(node.def), node.attrs.Hash());
  for (const GraphValue* input : node.inputs) hash = CombineHash(hash, input->id);
  return hash;
}

Node* GraphBuilder::FindEqual(size_t hash, const Node& node) const {
  const auto found = nodes_.find(hash);
  if (found == nodes_.end()) return nullptr;
  for (Node* old : std::views::reverse(found->second)) {
    if (old->def == node.def && old->inputs == node.inputs && old->attrs == node.attrs &&
        old->flushes == node.flushes &&
        (node.source->role != Role::kForward ||
         node.source->force_mirroring == old->source->force_mirroring) &&
        Sees(region, old->output()->region)) {
      return old;
    }
  }
  return nullptr;
}

}  // namespace oarlock
