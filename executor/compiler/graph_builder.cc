#include "executor/compiler/graph_builder.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "framework/flags.h"
#include "framework/inference.h"

namespace oarlock {
namespace {

bool Sees(const Region* region, const Region* other) {
  for (; region != nullptr; region = region->parent) {
    if (region == other || region->forward == other) return true;
  }
  return false;
}

// Whether a composite's own kernel is used. That need not handle inputs without elements.
bool RunsWhole(const OpDef& def, Inputs inputs, Device device) {
  return def.kernels.contains(device) && CurrentFlags().cpu_isa != "reference" &&
         std::all_of(inputs.begin(), inputs.end(), [](Value x) { return x.shape().Count() > 0; });
}

}  // namespace

Values GraphBuilder::Emit(const OpDef& def, Inputs inputs, Attrs attrs) {
  attrs = def.Check(inputs.size(), attrs);
  Values resolved;
  if (def.size_input && !inputs[*def.size_input].info().IsConstant()) {
    resolved.assign(inputs.begin(), inputs.end());
    resolved[*def.size_input] = KnownSizes(inputs[*def.size_input]);
    inputs = resolved;
  }
  if (!def.shape_rule) return def.lowering(inputs, attrs);
  ValueInfo output = std::move(InferOutputs(def, inputs, attrs).front());
  Require(output.shape.IsKnown(), "a size is out of range");
  output.shape.Count();  // Rejects a shape that is too large.
  if (def.lowering && !RunsWhole(def, inputs, graph_.device)) return def.lowering(inputs, attrs);
  if (output.IsConstant() || !(def.view || def.reference || def.lowering))
    return {AddConstant(output.known)};
  return {AddPrimitive(def, inputs, std::move(attrs), std::move(output))};
}

Value GraphBuilder::AddPrimitive(const OpDef& def, Inputs inputs, Attrs attrs, ValueInfo output) {
  Node* node = graph_.NewNode({&def, std::move(attrs), {}, {}, source});
  for (const Value input : inputs) node->inputs.push_back(ItemOf(input));
  node->outputs = {graph_.NewItem(std::move(output), region, node)};
  return ValueOf(Place(node));
}

Item* GraphBuilder::Place(Node* node) {
  const size_t hash = Hash(*node);
  if (const Node* equal = reuse ? FindEqual(hash, *node) : nullptr) return equal->output();
  if (!node->def->Is(kHasEffects)) nodes_[hash].push_back(node);
  node->output()->region = region;
  region->nodes.push_back(node);
  return node->output();
}

Value GraphBuilder::AddConstant(const Tensor& value) {
  Item*& item = constants_[value];
  if (item == nullptr) item = graph_.NewItem({value.type(), value}, &graph_.root());
  return ValueOf(item);
}

Item* GraphBuilder::Intern(Item* constant) {
  return constants_.try_emplace(constant->known, constant).first->second;
}

size_t GraphBuilder::Hash(const Node& node) {
  size_t hash = CombineHash(std::hash<const OpDef*>()(node.def), node.attrs.Hash());
  for (const Item* input : node.inputs) hash = CombineHash(hash, input->id);
  return hash;
}

Node* GraphBuilder::FindEqual(size_t hash, const Node& node) const {
  const auto found = nodes_.find(hash);
  if (found == nodes_.end()) return nullptr;
  for (Node* old : std::views::reverse(found->second)) {
    if (old->def == node.def && old->inputs == node.inputs && old->attrs == node.attrs &&
        (node.source->role != Role::kForward ||
         node.source->force_mirroring == old->source->force_mirroring) &&
        Sees(region, old->output()->region)) {
      return old;
    }
  }
  return nullptr;
}

}  // namespace oarlock
