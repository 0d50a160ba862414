#include "operators/interchange/onnx/import/node.h"

#include <algorithm>
#include <sstream>
#include <utility>

#include "framework/float_conversion.h"
#include "operators/interchange/onnx/import/code_types.h"
#include "operators/interchange/onnx/import/tensors.h"
#include "operators/interchange/onnx/import/translator.h"

namespace oarlock::onnx::importing {
namespace {

// The values of Attribute::type.
enum AttributeType : uint8_t {
  kFloat = 1,
  kInt,
  kString,
  kTensor,
  kGraph,
  kFloats,
  kInts,
  kStrings
};

std::map<std::string, Translation>& Translations() {
  static std::map<std::string, Translation> table;
  return table;
}

}  // namespace

Translated::Translated(std::string_view types, const Translation& write) {
  std::istringstream words{std::string(types)};
  for (std::string type; words >> type;) Translations()[type] = write;
}

Translated::Translated(std::string_view types, const std::function<Value(Node&)>& write)
    : Translated(types, [write](Node& node) { return Values{write(node)}; }) {}

const Translation* FindTranslation(const std::string& type) {
  const auto found = Translations().find(type);
  return found != Translations().end() ? &found->second : nullptr;
}

std::vector<std::string> TranslatedTypes() {
  std::vector<std::string> types;
  for (const auto& [type, write] : Translations()) types.push_back(type);
  return types;
}

Node::Node(Translator& translator, const proto::Node& source, Attributes attributes)
    : translator_(translator), source_(source), attributes_(std::move(attributes)) {
  if (opset() < 6) Ignore("consumed_inputs");  // A hint about reusing memory.
}

const std::string& Node::type() const { return source_.op_type(); }
int64_t Node::opset() const { return translator_.opset(); }
Program& Node::program() const { return translator_.program(); }

Value Node::Input(int index) {
  const Value value = Optional(index);
  Require(static_cast<bool>(value), "its input ", index, " is missing");
  return value;
}

Value Node::Optional(int index) {
  const Value value = AnyInput(index);
  RequireSupport(!value || ContainerOf(value) == nullptr, "a sequence or an optional as its input ",
                 index);
  return value;
}

Value Node::AnyInput(int index) {
  inputs_read_.insert(index);
  return index < source_.input_size() ? translator_.Read(source_.input(index)) : Value();
}

Values Node::AnyInputsFrom(int first) {
  Values inputs;
  for (int index = first; index < source_.input_size(); ++index)
    inputs.push_back(AnyInput(index) ? AnyInput(index) : Input(index));
  return inputs;
}

const Container* Node::ContainerOf(Value value) const { return translator_.ContainerOf(value); }

Values Node::Sequence(int index) {
  const Container* container = AnyInput(index) ? ContainerOf(AnyInput(index)) : nullptr;
  RequireType(container != nullptr && container->is_sequence, "its input ", index,
              " must be a sequence");
  return container->elements;
}

Value Node::MakeSequence(Values elements) { return translator_.Hold({true, std::move(elements)}); }
Value Node::MakeEmptyOptional() { return translator_.Hold({false}); }

Values Node::InputsFrom(int first) {
  Values inputs;
  for (int index = first; index < source_.input_size(); ++index) inputs.push_back(Input(index));
  return inputs;
}

Value Node::InputOrAttribute(int index, std::string_view attribute) {
  return Has(attribute) ? program().Constant(AsTensor(attribute)) : Optional(index);
}

int Node::outputs() const { return source_.output_size(); }
bool Node::Wants(int output) const { return output < outputs() && !source_.output(output).empty(); }

std::optional<Shape> Node::Declared(int output) const {
  return Wants(output) ? translator_.Declared(source_.output(output)) : std::nullopt;
}

std::optional<Shape> Node::Declared(std::string_view graph, int output) {
  const proto::Attribute* attribute = Find(graph, kGraph);
  if (attribute == nullptr || output >= attribute->g().output_size()) return {};
  return DeclaredShape(attribute->g().output(output));
}

int64_t Node::NarrowType(int input) const {
  return input < source_.input_size() ? translator_.NarrowType(source_.input(input)) : 0;
}

int64_t Node::CodeType(int input) {
  code_types_read_.insert(input);
  return FindCodeType(NarrowType(input)) ? NarrowType(input) : 0;
}

Ints Node::NarrowTypes(size_t count) const {
  // A Loop's graph has one more result in front, its condition.
  if (!inlined_types_.empty() && inlined_types_.size() >= count)
    return {inlined_types_.end() - static_cast<int64_t>(count), inlined_types_.end()};
  const auto first_float = std::ranges::find_if(source_.input(), [&](const std::string& name) {
    const Value input = translator_.Bound(name);
    return input && IsFloat(input.dtype());
  });
  const int64_t inherited =
      first_float != source_.input().end() ? translator_.NarrowType(*first_float) : 0;
  return Ints(count, output_type_.value_or(inherited));
}

const proto::Attribute* Node::Find(std::string_view name) {
  attributes_read_.emplace(name);
  const auto found = attributes_.find(name);
  return found != attributes_.end() ? found->second : nullptr;
}

const proto::Attribute* Node::Find(std::string_view name, int type) {
  const proto::Attribute* attribute = Find(name);
  Require(attribute == nullptr || attribute->type() == type, "its attribute '", name,
          "' has the wrong type");
  return attribute;
}

int64_t Node::Int(std::string_view name) {
  Require(Has(name), "its attribute '", name, "' is missing");
  return Int(name, 0);
}

int64_t Node::Int(std::string_view name, int64_t otherwise) {
  const proto::Attribute* attribute = Find(name, kInt);
  return attribute != nullptr ? attribute->i() : otherwise;
}

bool Node::Bool(std::string_view name, bool otherwise) { return Int(name, otherwise ? 1 : 0) != 0; }

double Node::Float(std::string_view name, double otherwise) {
  const proto::Attribute* attribute = Find(name, kFloat);
  return attribute != nullptr ? attribute->f() : otherwise;
}

std::string Node::Text(std::string_view name, std::string_view otherwise) {
  const proto::Attribute* attribute = Find(name, kString);
  return attribute != nullptr ? attribute->s() : std::string(otherwise);
}

std::string Node::Choice(std::string_view name, std::initializer_list<std::string_view> choices) {
  std::string text = Text(name, *choices.begin());
  RequireSupport(std::ranges::count(choices, text) > 0, "the ", name, " '", text, "'");
  return text;
}

Ints Node::List(std::string_view name, const Ints& otherwise) {
  const proto::Attribute* attribute = Find(name, kInts);
  return attribute != nullptr ? Ints(attribute->ints().begin(), attribute->ints().end())
                              : otherwise;
}

std::vector<double> Node::Floats(std::string_view name) {
  const proto::Attribute* attribute = Find(name, kFloats);
  if (attribute == nullptr) return {};
  return {attribute->floats().begin(), attribute->floats().end()};
}

std::vector<std::string> Node::Texts(std::string_view name) {
  const proto::Attribute* attribute = Find(name, kStrings);
  if (attribute == nullptr) return {};
  return {attribute->strings().begin(), attribute->strings().end()};
}

Tensor Node::AsTensor(std::string_view name) {
  const proto::Attribute* attribute = Find(name);
  Require(attribute != nullptr, "its attribute '", name, "' is missing");
  const auto& floats = attribute->floats();
  switch (attribute->type()) {
    case kFloat:
      return Tensor::Of<float>({}, {attribute->f()});
    case kInt:
      return Tensor::Of<int64_t>({}, {attribute->i()});
    case kFloats:
      return Tensor::Of<float>({floats.size()}, {floats.begin(), floats.end()});
    case kInts:
      return Tensor::Of({attribute->ints_size()}, List(name));
    default:
      SetOutputType(Find(name, kTensor)->t().data_type());
      return WithWideFloats(translator_.Decode(attribute->t()));
  }
}

DType Node::Type(std::string_view name, DType otherwise) {
  if (!Has(name)) return otherwise;
  SetOutputType(Int(name));
  return DTypeFor(Int(name));
}

Values Node::Inline(std::string_view graph, const Values& inputs) {
  Values outputs = InlineAny(graph, inputs);
  for (const Value output : outputs)
    RequireSupport(ContainerOf(output) == nullptr,
                   "sequences and optionals that only a run can tell");
  return outputs;
}

Values Node::InlineAny(std::string_view graph, const Values& inputs) {
  Require(Has(graph), "its attribute '", graph, "' is missing");
  Results results = translator_.Inline(Find(graph, kGraph)->g(), inputs, source_);
  inlined_types_ = std::move(results.narrow_types);
  return std::move(results.values);
}

Tensor Node::Known(Value value) const { return translator_.Known(value); }

Value Node::Folded(Value value) const {
  const Tensor known = Known(value);
  return known ? program().Constant(known) : value;
}

Value Node::Integers(const Ints& numbers) const {
  return program().Constant(Tensor::Of({std::ssize(numbers)}, numbers));
}

void Node::RequireAllRead() const {
  for (const auto& [name, attribute] : attributes_)
    RequireSupport(attributes_read_.contains(name), "its attribute '", name, "'");
  for (int index = 0; index < source_.input_size(); ++index) {
    RequireSupport(inputs_read_.contains(index) || source_.input(index).empty(), "its input ",
                   index);
    if (FindCodeType(NarrowType(index)))
      RequireSupport(code_types_read_.contains(index), "this op on ",
                     ElementName(NarrowType(index)));
  }
}

Ints IntsOf(const Tensor& tensor) {
  RequireType(IsInteger(tensor.dtype()), "it takes integers, not ", tensor.type());
  Ints numbers;
  for (int64_t i = 0; i < tensor.size(); ++i) numbers.push_back(tensor.At<int64_t>(i));
  return numbers;
}

Sizes ElementsOf(Value vector) {
  constexpr int64_t kLongest = 4096;
  if (vector.rank() == 0) return {Size(vector)};
  RequireSupport(vector.shape().IsKnown(), "tensors whose rank only a run can tell");
  Require(vector.rank() == 1 && vector.shape()[0] <= kLongest, "it takes a short vector, not ",
          TensorType(vector.info()));
  if (vector.info().IsConstant()) return SizesOf(Shape(IntsOf(vector.info().known)));
  Sizes sizes;
  for (int64_t i = 0; i < vector.shape()[0]; ++i) sizes.emplace_back(Slice(vector, 0, i, i + 1));
  return sizes;
}

Value WithLength(Value vector, int64_t length) {
  Require(length >= 0 && Compatible(vector.shape(), {length}), "it takes a vector of ", length,
          " numbers, not ", TensorType(vector.info()));
  return vector.shape().IsKnown() ? vector : Reshape(vector, {length});
}

}  // namespace oarlock::onnx::importing
