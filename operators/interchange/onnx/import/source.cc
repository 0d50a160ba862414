#include "operators/interchange/onnx/import/source.h"

#include <set>

#include "operators/interchange/onnx/import/code_types.h"
#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/onnx/import/tensors.h"

namespace oarlock::onnx::importing {
namespace {

bool IsStandard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

Outline::Port PortOf(const proto::ValueInfo& value) {
  return {value.name(), TypeText(value), value.name()};
}

}  // namespace

std::string TypeText(const proto::ValueInfo& value) {
  if (!value.type().has_tensor_type()) return "no tensor";
  const proto::Type::Tensor& type = value.type().tensor_type();
  const std::string sizes = Join(type.shape().dim(), [](const proto::Shape::Dimension& size) {
    if (size.has_dim_value() && size.dim_value() >= 0) return Str(size.dim_value());
    return size.dim_param().empty() ? "?" : size.dim_param();
  });
  return Str(ElementName(type.elem_type()), '[', type.has_shape() ? sizes : "...", ']');
}

int64_t OpsetIn(const Opsets& opsets) {
  const auto found = std::ranges::find_if(opsets, IsStandard, &proto::OperatorSet::domain);
  return found != opsets.end() ? found->version() : 0;
}

std::string FullType(const proto::Node& node) {
  return IsStandard(node.domain()) ? node.op_type() : node.domain() + '.' + node.op_type();
}

Source::Source(const InputFile& file) : file_(file) {
  for (const proto::Function& function : model_.functions())
    functions_[{function.domain(), function.name(), function.overload()}] = &function;
}

std::vector<const proto::ValueInfo*> Source::Feeds() const {
  std::set<std::string_view> given;
  for (const proto::Tensor& weight : model_.graph().initializer()) given.insert(weight.name());
  std::vector<const proto::ValueInfo*> feeds;
  for (const proto::ValueInfo& input : model_.graph().input()) {
    if (!given.contains(input.name())) feeds.push_back(&input);
  }
  return feeds;
}

const proto::Function* Source::FindFunction(const proto::Node& node) const {
  const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
  return found != functions_.end() ? found->second : nullptr;
}

bool Source::IsSupported(const proto::Node& node) const {
  return FindFunction(node) != nullptr || FindTranslation(FullType(node)) != nullptr;
}

// Calls `visit(node, nested)` for the graph's nodes, and then for those of its inner graphs and of
// the functions that it calls.
template <class Visit>
void Source::ForEachNode(const Visit& visit) const {
  std::vector<const Nodes*> lists = {&model_.graph().node()};
  std::set<const proto::Function*> called;
  for (size_t i = 0; i < lists.size(); ++i) {
    for (const proto::Node& node : *lists[i]) {
      visit(node, i > 0);
      for (const proto::Attribute& attribute : node.attribute()) {
        if (attribute.has_g()) lists.push_back(&attribute.g().node());
      }
      const proto::Function* function = FindFunction(node);
      if (function != nullptr && called.insert(function).second) lists.push_back(&function->node());
    }
  }
}

// Where a key is repeated, its last value holds.
ModelMetadata Source::Metadata() const {
  ModelMetadata metadata{.producer_name = model_.producer_name(),
                         .producer_version = model_.producer_version(),
                         .graph_name = model_.graph().name(),
                         .graph_description = model_.graph().doc_string(),
                         .domain = model_.domain(),
                         .description = model_.doc_string(),
                         .version = model_.model_version()};
  for (const proto::Entry& entry : model_.metadata_props())
    metadata.custom_metadata_map[entry.key()] = entry.value();
  return metadata;
}

Outline Source::MakeOutline() const {
  Outline outline{Str("ONNX, opset ", OpsetIn(model_.opset_import()))};
  if (!model_.producer_name().empty()) outline.format += ", from " + model_.producer_name();
  for (const proto::ValueInfo* feed : Feeds()) outline.inputs.push_back(PortOf(*feed));
  for (const auto& output : model_.graph().output()) outline.outputs.push_back(PortOf(output));
  ForEachNode([&](const proto::Node& node, bool nested) {
    outline.nodes.push_back({FullType(node),
                             {node.input().begin(), node.input().end()},
                             {node.output().begin(), node.output().end()},
                             IsSupported(node),
                             nested});
  });
  return outline;
}

void Source::RequireSupport() const {
  std::set<std::string> ops;
  ForEachNode([&](const proto::Node& node, bool) {
    if (!IsSupported(node)) ops.insert(FullType(node));
  });
  std::set<std::string> types;
  const auto check = [&](int element_type) {
    if (!FindDType(element_type) && !FindCodeType(element_type))
      types.insert(ElementName(element_type));
  };
  const proto::Graph& graph = model_.graph();
  for (const proto::Tensor& weight : graph.initializer()) check(weight.data_type());
  for (const proto::ValueInfo& input : graph.input()) {
    if (input.type().has_tensor_type()) {
      check(input.type().tensor_type().elem_type());
    } else {
      types.insert("sequence, map or optional");
    }
  }
  if (graph.sparse_initializer_size() > 0) types.insert("sparse tensor");

  std::string lacks = ops.empty() ? "" : Str("ops that Oarlock lacks: ", Join(ops));
  if (!types.empty())
    lacks += Str(ops.empty() ? "" : "; and ", "types that Oarlock lacks: ", Join(types));
  if (!lacks.empty()) Fail(ErrorKind::kUnsupported, "it has ", lacks);
}

}  // namespace oarlock::onnx::importing
