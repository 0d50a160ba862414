#include "operators/interchange/onnx/import/translator.h"

#include <algorithm>

#include "framework/float_conversion.h"
#include "operators/interchange/imported.h"
#include "operators/interchange/onnx/import/code_types.h"
#include "operators/interchange/onnx/import/node_order.h"
#include "operators/interchange/onnx/import/tensors.h"

namespace oarlock::onnx::importing {
namespace {

// Functions may call themselves, or each other so often that a small file has no end.
constexpr int kDeepestInlining = 64;
constexpr int64_t kMostNodes = 1'000'000;

std::string Title(const proto::Node& node, int index) {
  return node.name().empty() ? Str("node ", index, ", ", node.op_type())
                             : Str("node '", node.name(), "', ", node.op_type());
}

int64_t CheckedOpset(int64_t opset) {
  RequireSupport(opset <= kNewestOpset, "opset ", opset, "; export the model with ", kNewestOpset,
                 " or an older one");
  return opset;
}

// The first versions of these ops took their arguments in ways that no exporter still writes.
void RequireVersion(const std::string& type, int64_t opset) {
  static const std::map<std::string, int64_t> kOldest = {
      {"Cast", 6}, {"GlobalLpPool", 2}, {"LpPool", 2},  {"Pad", 2},
      {"Scan", 9}, {"Tile", 6},         {"Upsample", 7}};
  const auto found = kOldest.find(type);
  if (found != kOldest.end())
    RequireSupport(opset >= found->second, "this op before opset ", found->second);
}

}  // namespace

std::optional<Shape> DeclaredShape(const proto::ValueInfo& value) {
  const proto::Type::Tensor& type = value.type().tensor_type();
  if (!type.has_shape()) return {};
  Shape shape;
  for (const proto::Shape::Dimension& size : type.shape().dim())
    shape.push_back(size.has_dim_value() ? std::max(size.dim_value(), kUnknownSize) : kUnknownSize);
  return shape;
}

Translator::Translator(Workspace& workspace)
    : workspace_(workspace),
      opset_(CheckedOpset(OpsetIn(workspace.source.model().opset_import()))) {}

Translator Translator::Inner() const {
  Require(depth_ < kDeepestInlining, "graphs and functions are nested more than ", kDeepestInlining,
          " deep");
  RequireBlockLimit(workspace_.program);
  Translator inner(workspace_);
  inner.outer_ = this;
  inner.arguments_ = arguments_;
  inner.opset_ = opset_;
  inner.depth_ = depth_ + 1;
  return inner;
}

void Translator::CountNodes(int64_t count) const {
  workspace_.nodes_written += count;
  Require(workspace_.nodes_written <= kMostNodes, "it unfolds to more than ", kMostNodes, " nodes");
}

Value Translator::Hold(Container container) {
  const Values& elements = container.elements;
  CountNodes(std::ssize(elements));
  const ValueInfo type = {{elements.empty() ? DType::kFloat32 : elements[0].dtype(), {}}};
  for (const Value element : elements)
    RequireType(element.dtype() == type.dtype, "the tensors of a sequence must have one type");
  Var& handle = program().AddTemporary(*program().cursor().block, "container", type);
  workspace_.containers.emplace(&handle, std::move(container));
  return program().ValueOf(&handle);
}

const Container* Translator::ContainerOf(Value value) const {
  const auto found = workspace_.containers.find(&VarOf(value));
  return found != workspace_.containers.end() ? &found->second : nullptr;
}

void Translator::Bind(const std::string& name, Value value, int64_t narrow) {
  Require(name.empty() || values_.emplace(name, value).second, "'", name,
          "' is given a value twice");
  if (IsNarrow(narrow) && value && ArithmeticType(value.dtype()) == DType::kFloat32)
    narrow_types_[name] = narrow;
  if (FindCodeType(narrow)) narrow_types_[name] = narrow;
}

int64_t Translator::NarrowType(const std::string& name) const {
  if (const auto found = narrow_types_.find(name); found != narrow_types_.end())
    return found->second;
  return outer_ != nullptr && !values_.contains(name) ? outer_->NarrowType(name) : 0;
}

std::optional<Shape> Translator::Declared(const std::string& name) const {
  const auto found = declared_.find(name);
  return found != declared_.end() ? DeclaredShape(*found->second) : std::nullopt;
}

Value Translator::Bound(const std::string& name) const {
  if (name.empty()) return {};
  const auto found = values_.find(name);
  if (found != values_.end()) return found->second;
  Require(outer_ != nullptr, "'", name, "' is read before any node gives it a value");
  return outer_->Bound(name);
}

Value Translator::Read(const std::string& name) const {
  const Value value = Bound(name);
  return value && IsShortFloat(value.dtype()) ? Cast(value, DType::kFloat32) : value;
}

Tensor Translator::Decode(const proto::Tensor& tensor) const {
  Tensor value = ReadTensor(tensor, workspace_.source.file());
  if (auto file = ExternalFile(tensor, workspace_.source.file().path()))
    workspace_.data_files.insert(std::move(*file));
  return value;
}

Tensor Translator::Known(Value value) const {
  if (Var& stored = StoredVar(VarOf(value), workspace_.def_use); &stored != &VarOf(value))
    return ConvertFloats(workspace_.weights.at(stored.name), value.dtype());
  const auto weight = workspace_.weights.find(VarOf(value).name);
  return weight != workspace_.weights.end() ? weight->second
                                            : workspace_.def_use.ConstantValue(VarOf(value));
}

std::string Translator::FreeName(const std::string& name) {
  Var* holder = program().FindVar(name);
  if (holder == nullptr) return name;
  std::string spare = Str(name, '@', program().vars().size());
  while (program().FindVar(spare) != nullptr) spare += '@';
  if (depth_ > 0 || holder->persistable || holder->is_data) return spare;
  program().Rename(*holder, spare);
  return name;
}

Value Translator::WeightOrConstant(const void* key, const std::string& name, const Tensor& value) {
  if (!IsFloat(value.dtype()) || value.shape().empty() || value.size() == 0 || name.empty())
    return program().Constant(WithWideFloats(value));
  Value& weight = workspace_.weight_of[key];
  if (!weight) {
    weight = program().Persistable(FreeName(name), value.type());
    workspace_.weights[VarOf(weight).name] = value;
  }
  return weight;
}

Value Translator::Named(Value value, const std::string& name, size_t first_new_var) {
  if (VarOf(value).name == name || ContainerOf(value) != nullptr) return value;
  if (std::cmp_less(VarOf(value).index, first_new_var) || values_.contains(VarOf(value).name) ||
      VarOf(value).persistable) {
    value = oarlock::Call("assign", {value});
  }
  if (VarOf(value).name != name) program().Rename(VarOf(value), FreeName(name));
  return value;
}

Results Translator::ResultsOf(const std::vector<std::string>& names) const {
  Results results;
  for (const std::string& name : names) {
    results.values.push_back(Read(name));
    results.narrow_types.push_back(NarrowType(name));
  }
  return results;
}

Results Translator::Translate(const proto::Graph& graph) {
  RequireSupport(graph.sparse_initializer_size() == 0, "sparse tensors");
  for (const proto::Tensor& tensor : graph.initializer()) {
    if (!values_.contains(tensor.name()))
      Bind(tensor.name(), WeightOrConstant(&tensor, tensor.name(), Decode(tensor)),
           tensor.data_type());
  }
  std::vector<std::string> outputs;
  for (const proto::ValueInfo& value : graph.value_info()) declared_[value.name()] = &value;
  for (const proto::ValueInfo& output : graph.output())
    declared_[outputs.emplace_back(output.name())] = &output;
  Translate(graph.node());
  Results results = ResultsOf(outputs);
  for (const Value value : results.values)
    Require(static_cast<bool>(value), "an output has no value");
  return results;
}

Results Translator::Inline(const proto::Graph& graph, const Values& inputs,
                           const proto::Node& node) const {
  Require(std::ssize(inputs) == graph.input_size(), "its graph takes ", graph.input_size(),
          " inputs, not ", inputs.size());
  CountNodes(1 + graph.input_size() + graph.output_size());  // Even an empty graph takes time.
  Translator inner = Inner();
  for (int i = 0; i < graph.input_size(); ++i)
    inner.Bind(graph.input(i).name(), inputs[i],
               i < node.input_size() ? NarrowType(node.input(i)) : 0);
  return inner.Translate(graph);
}

Results Translator::Call(const proto::Function& function, const proto::Node& caller) const {
  Require(caller.input_size() <= function.input_size(), "it has too many inputs");
  Attributes arguments = AttributesOf(caller);
  for (const proto::Attribute& fallback : function.attribute_proto())
    arguments.emplace(fallback.name(), &fallback);
  Translator inner = Inner();
  inner.outer_ = nullptr;
  inner.arguments_ = &arguments;
  if (const int64_t own = OpsetIn(function.opset_import())) inner.opset_ = CheckedOpset(own);
  for (int i = 0; i < function.input_size(); ++i) {
    const std::string given = i < caller.input_size() ? caller.input(i) : "";
    inner.Bind(function.input(i), Bound(given), NarrowType(given));
  }
  inner.Translate(function.node());
  return inner.ResultsOf({function.output().begin(), function.output().end()});
}

Attributes Translator::AttributesOf(const proto::Node& source) const {
  Attributes attributes;
  for (const proto::Attribute& attribute : source.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (arguments_ != nullptr && arguments_->contains(attribute.ref_attr_name())) {
      attributes[attribute.name()] = arguments_->at(attribute.ref_attr_name());
    }
  }
  return attributes;
}

Results Translator::Write(const proto::Node& source) {
  if (const proto::Function* function = workspace_.source.FindFunction(source))
    return Call(*function, source);
  const std::string type = FullType(source);
  const Translation* write = FindTranslation(type);
  const bool is_standard = type == source.op_type();
  RequireSupport(write != nullptr && (opset_ > 0 || !is_standard), "this op");
  RequireVersion(type, opset_);
  Node node(*this, source, AttributesOf(source));
  const Values outputs = (*write)(node);
  node.RequireAllRead();
  Results results = {outputs, node.NarrowTypes(outputs.size())};
  if (depth_ > 0 || source.output_size() != 1) return results;

  // Some exporters write no initializers, but each weight as a Constant. PyTorch writes weights
  // that happen to be equal once, and the others as an Identity of that.
  const bool is_weight =
      source.op_type() == "Constant"
          ? workspace_.source.model().graph().initializer_size() == 0 &&
                outputs[0].shape().Count() > 1
          : source.op_type() == "Identity" && VarOf(Bound(source.input(0))).persistable;
  Tensor weight = is_weight ? Known(outputs[0]) : Tensor();
  if (weight && IsNarrow(results.narrow_types[0]) && IsFloat(weight.dtype()))
    weight = ConvertFloats(weight, NarrowDType(results.narrow_types[0]));
  if (weight) results.values[0] = WeightOrConstant(&source, source.output(0), weight);
  return results;
}

void Translator::Translate(const Nodes& nodes) {
  for (const int index : DataflowOrder(nodes)) {
    const proto::Node& source = nodes[index];
    CountNodes(1);
    CursorGuard cursor(program());
    cursor->source = "ONNX's " + Title(source, index);
    cursor->source_is_fixed = true;
    try {
      const size_t first_new_var = program().vars().size();
      const auto [outputs, narrow_types] = Write(source);
      for (int i = 0; i < source.output_size(); ++i) {
        if (source.output(i).empty()) continue;
        RequireSupport(i < std::ssize(outputs) && outputs[i], "its output ", i);
        Value value = outputs[i];
        // Folds small constants, so that later translations know the sizes and arguments that
        // exporters compute.
        if (const Tensor known = workspace_.def_use.ConstantValue(VarOf(value));
            known && !value.info().known)
          value = program().Constant(known);
        Bind(source.output(i), depth_ == 0 ? Named(value, source.output(i), first_new_var) : value,
             narrow_types[i]);
      }
    } catch (const Error& reason) {
      Fail(reason.kind(), Title(source, index), ": ", reason.what());
    }
  }
}

}  // namespace oarlock::onnx::importing
