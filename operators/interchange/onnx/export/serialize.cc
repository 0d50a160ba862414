#include "operators/interchange/onnx/export/serialize.h"

#include <algorithm>
#include <limits>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "operators/interchange/onnx/element_type.h"
#include "operators/interchange/onnx/onnx.pb.h"

namespace oarlock::onnx {
namespace {

// The first opset with every reduction of ScatterElements, and the file version that came with it.
constexpr int kOpset = 18;
constexpr int kIrVersion = 8;

enum AttributeType : uint8_t {
  kFloat = 1,
  kInt = 2,
  kString = 3,
  kTensor = 4,
  kGraph = 5,
  kInts = 7
};

void Store(const Tensor& tensor, proto::Tensor& out) {
  out.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
  out.set_data_type(ElementType(tensor.dtype()));
  out.set_raw_data(tensor.data(), tensor.bytes().size());
}

void Store(const Attr& attr, proto::Attribute& out) {
  if (const auto* number = std::get_if<double>(&attr)) {
    out.set_type(kFloat);
    out.set_f(static_cast<float>(*number));
  } else if (const auto* text = std::get_if<std::string>(&attr)) {
    out.set_type(kString);
    out.set_s(*text);
  } else if (const auto* list = std::get_if<Ints>(&attr)) {
    out.set_type(kInts);
    out.mutable_ints()->Add(list->begin(), list->end());
  } else if (const auto* tensor = std::get_if<Tensor>(&attr)) {
    out.set_type(kTensor);
    Store(*tensor, *out.mutable_t());
  } else {
    out.set_type(kInt);
    out.set_i(std::holds_alternative<bool>(attr) ? std::get<bool>(attr) : std::get<int64_t>(attr));
  }
}

void StoreMetadata(const ModelMetadata& metadata, proto::Model& out) {
  if (!metadata.graph_name.empty()) out.mutable_graph()->set_name(metadata.graph_name);
  if (!metadata.graph_description.empty())
    out.mutable_graph()->set_doc_string(metadata.graph_description);
  if (!metadata.domain.empty()) out.set_domain(metadata.domain);
  if (!metadata.description.empty()) out.set_doc_string(metadata.description);
  if (metadata.version != 0) out.set_model_version(metadata.version);
  for (const auto& [key, value] : metadata.custom_metadata_map) {
    proto::Entry& entry = *out.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
}

class Serializer {
 public:
  Exported Run(const Graph& graph, const std::vector<std::string>& inputs,
               const std::vector<std::string>& outputs, const ModelMetadata& metadata) {
    MarkNeeded(graph);
    if (!refused_.empty()) ReportRefused();

    Exported exported;
    for (size_t i = 0; i < inputs.size(); ++i) names_[graph.params[i]] = Unique(inputs[i]);
    for (size_t i = 0; i < outputs.size(); ++i)
      exported.outputs.push_back(names_[graph.results[i]] = Unique(outputs[i]));
    model_.set_ir_version(kIrVersion);
    model_.set_producer_name("oarlock");
    model_.add_opset_import()->set_version(kOpset);
    StoreGraph(graph, *model_.mutable_graph());
    NameInputSizes();
    StoreMetadata(metadata, model_);

    if (const size_t bytes = model_.ByteSizeLong(); bytes > std::numeric_limits<int>::max()) {
      Fail(ErrorKind::kUnsupported, "cannot convert the model to ONNX: it takes ", bytes,
           " bytes, and one ONNX file holds at most 2 GiB");
    }
    exported.bytes = model_.SerializeAsString();
    return exported;
  }

 private:
  bool IsNeeded(const Node& node) const {
    return std::ranges::any_of(node.outputs,
                               [&](const GraphValue* x) { return needed_.contains(x); });
  }

  void MarkNeeded(const Graph& graph) {
    needed_.insert(graph.results.begin(), graph.results.end());
    for (auto next = graph.nodes.rbegin(); next != graph.nodes.rend(); ++next) {
      const Node& node = **next;
      if (!IsNeeded(node)) continue;
      needed_.insert(node.inputs.begin(), node.inputs.end());
      for (const auto& [name, inner] : node.subgraphs) MarkNeeded(*inner);
      if (node.type.empty()) refused_[SourceName(node)] = &node;
    }
  }

  static std::string SourceName(const Node& node) {
    return node.source == nullptr ? "fetch" : node.source->def->name;
  }

  [[noreturn]] void ReportRefused() const {
    std::string details;
    for (const auto& [name, node] : refused_) {
      details += Str("\n  ", name, ": ", node->message);
      if (node->source != nullptr && !node->source->source.empty())
        details += Str("; built at ", node->source->source);
    }
    Fail(ErrorKind::kUnsupported,
         "cannot convert the model to ONNX, which cannot express these ops: ",
         Join(refused_, [](const auto& entry) { return entry.first; }), ".", details);
  }

  std::string Unique(const std::string& stem) {
    std::string name = stem;
    while (!taken_.insert(name).second) name = Str(stem, '_', ++suffixes_[stem]);
    return name;
  }

  // A constant is stored when it is first named, in the outermost graph, which all others see.
  const std::string& NameOf(const GraphValue& value) {
    std::string& name = names_[&value];
    if (!name.empty()) return name;
    name = Unique(!value.name.empty()         ? value.name
                  : value.producer != nullptr ? SourceName(*value.producer)
                  : value.is_constant         ? "constant"
                                              : "param");
    if (value.is_constant) {
      proto::Tensor& tensor = *model_.mutable_graph()->add_initializer();
      tensor.set_name(name);
      Store(value.known, tensor);
    }
    return name;
  }

  void Describe(const GraphValue& value, proto::ValueInfo& out) {
    out.set_name(NameOf(value));
    proto::Type::Tensor& type = *out.mutable_type()->mutable_tensor_type();
    type.set_elem_type(ElementType(value.dtype));
    proto::Shape& shape = *type.mutable_shape();
    for (const int64_t size : value.shape) {
      proto::Shape::Dimension& dimension = *shape.add_dim();
      if (size != kUnknownSize) dimension.set_dim_value(size);
    }
  }

  // Each unknown size gets a name of its own, since equal names would promise equal sizes.
  void NameInputSizes() {
    for (proto::ValueInfo& input : *model_.mutable_graph()->mutable_input()) {
      auto& sizes = *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
      for (int axis = 0; axis < sizes.size(); ++axis) {
        if (!sizes[axis].has_dim_value())
          sizes[axis].set_dim_param(Str(input.name(), "_dim", axis));
      }
    }
  }

  std::string ImportedDomain(const std::string& domain) {
    if (std::ranges::count(model_.opset_import(), domain, &proto::OperatorSet::domain) == 0) {
      proto::OperatorSet& opset = *model_.add_opset_import();
      opset.set_domain(domain);
      opset.set_version(1);
    }
    return domain;
  }

  void StoreNode(const Node& node, proto::Node& out) {
    const size_t dot = node.type.rfind('.');
    out.set_op_type(dot == std::string::npos ? node.type : node.type.substr(dot + 1));
    if (dot != std::string::npos) out.set_domain(ImportedDomain(node.type.substr(0, dot)));
    for (const GraphValue* input : node.inputs)
      out.add_input(input == nullptr ? "" : NameOf(*input));
    for (const GraphValue* output : node.outputs) out.add_output(NameOf(*output));
    out.set_name(node.message.empty() ? out.output(0) : Str(out.output(0), ": ", node.message));
    for (const auto& [name, value] : node.attrs) {
      proto::Attribute& attribute = *out.add_attribute();
      attribute.set_name(name);
      Store(value, attribute);
    }
    for (const auto& [name, inner] : node.subgraphs) {
      proto::Attribute& attribute = *out.add_attribute();
      attribute.set_name(name);
      attribute.set_type(kGraph);
      StoreGraph(*inner, *attribute.mutable_g());
    }
  }

  // Stores the type of every value too, since ONNX's own inference loses ranks to computed shapes.
  void StoreGraph(const Graph& graph, proto::Graph& out) {
    out.set_name(Unique("graph"));
    for (const GraphValue* param : graph.params) Describe(*param, *out.add_input());
    for (const Node* node : graph.nodes) {
      if (!IsNeeded(*node)) continue;
      StoreNode(*node, *out.add_node());
      for (const GraphValue* output : node->outputs) {
        if (std::ranges::count(graph.results, output) == 0)
          Describe(*output, *out.add_value_info());
      }
    }
    for (const GraphValue* result : graph.results) Describe(*result, *out.add_output());
  }

  proto::Model model_;
  std::unordered_set<const GraphValue*> needed_;
  std::map<std::string, const Node*> refused_;  // The first such node of each op type.
  std::unordered_map<const GraphValue*, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int64_t> suffixes_;
};

}  // namespace

Exported Serialize(const Graph& graph, const std::vector<std::string>& inputs,
                   const std::vector<std::string>& outputs, const ModelMetadata& metadata) {
  return Serializer().Run(graph, inputs, outputs, metadata);
}

}  // namespace oarlock::onnx
