#include "operators/interchange/onnx/import/handover.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string_view>

#include "operators/interchange/imported.h"
#include "operators/interchange/onnx/element_type.h"
#include "operators/interchange/onnx/import/source.h"
#include "operators/interchange/onnx/import/tensors.h"
#include "operators/interchange/onnx/import/translator.h"

namespace oarlock::onnx {
namespace {

// Visits every tensor of a model, whether or not a run would read it.
class ExternalDataCheck {
 public:
  explicit ExternalDataCheck(const importing::Source& source) : file_(source.file().path()) {
    Check(source.model().graph());
    for (const proto::Function& function : source.model().functions()) {
      CheckAll(function.node());
      CheckAll(function.attribute_proto());
    }
  }

  bool found_any() const { return !locations_.empty(); }

 private:
  template <class List>
  void CheckAll(const List& list) {
    for (const auto& each : list) Check(each);
  }

  void Check(const proto::Graph& graph) {
    CheckAll(graph.initializer());
    CheckAll(graph.sparse_initializer());
    CheckAll(graph.node());
  }

  void Check(const proto::Node& node) { CheckAll(node.attribute()); }

  void Check(const proto::Attribute& attribute) {
    Check(attribute.t());
    CheckAll(attribute.tensors());
    Check(attribute.sparse_tensor());
    CheckAll(attribute.sparse_tensors());
    Check(attribute.g());
    CheckAll(attribute.graphs());
  }

  void Check(const proto::SparseTensor& tensor) {
    Check(tensor.values());
    Check(tensor.indices());
  }

  // Readers differ in which of two locations they take, so all must pass.
  void Check(const proto::Tensor& tensor) {
    if (tensor.data_location() == 0) return;
    for (const proto::Entry& entry : tensor.external_data()) {
      if (entry.key() != "location" || !locations_.insert(entry.value()).second) continue;
      try {
        CheckLocation(entry.value());
      } catch (const Error& reason) {
        Fail(reason.kind(), "the tensor '", tensor.name(), "': ", reason.what());
      }
    }
  }

  void CheckLocation(const std::string& location) const {
    importing::DataFile(location, file_);
    // Our readers cancel "link/.." before they open a path, but the system follows the link. Under
    // "*", ONNX Runtime takes an offset for an address in memory.
    const auto is_special = [](const auto& part) { return part == ".." || part == "*"; };
    Require(std::ranges::none_of(std::filesystem::path(location), is_special),
            "its data is said to be in '", location, "', which is no file in the model's folder");
  }

  const std::filesystem::path& file_;
  std::set<std::string_view> locations_;
};

Handover::Port DeclaredPort(const proto::ValueInfo& value) {
  return {value.name(), value.name(), importing::TypeText(value),
          value.type().tensor_type().elem_type(), importing::DeclaredShape(value)};
}

void ReplaceZipMaps(const proto::Graph& graph, Handover& handover) {
  std::map<std::string_view, std::string_view> tables;
  for (const proto::Node& node : graph.node()) {
    if (node.domain() == "ai.onnx.ml" && node.op_type() == "ZipMap" && node.input_size() == 1 &&
        node.output_size() == 1) {
      tables[node.output(0)] = node.input(0);
    }
  }
  std::set<std::string_view> outputs;
  for (const proto::ValueInfo& output : graph.output()) outputs.insert(output.name());
  proto::Model more;
  for (Handover::Port& port : handover.outputs) {
    const auto table = tables.find(port.name);
    if (table == tables.end()) continue;
    port.value = table->second;
    if (!outputs.insert(table->second).second) continue;
    proto::ValueInfo& output = *more.mutable_graph()->add_output();
    output.set_name(port.value);
    output.mutable_type()->mutable_tensor_type()->set_elem_type(ElementType(DType::kFloat32));
  }
  // Parsing two messages in a row merges them.
  handover.appendix = more.SerializeAsString();
}

}  // namespace

Handover PrepareHandover(const InputFile& file) {
  return Loading(file, [&] {
    const importing::Source source(file);
    const bool has_external_data = ExternalDataCheck(source).found_any();
    const proto::Graph& graph = source.model().graph();
    Handover handover;
    for (const proto::ValueInfo* feed : source.Feeds())
      handover.inputs.push_back(DeclaredPort(*feed));
    for (const proto::ValueInfo& output : graph.output())
      handover.outputs.push_back(DeclaredPort(output));
    handover.metadata = source.Metadata();
    // With an appendix the model is loaded from memory, where it has no folder.
    if (!has_external_data) ReplaceZipMaps(graph, handover);
    return handover;
  });
}

}  // namespace oarlock::onnx
