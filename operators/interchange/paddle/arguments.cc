#include "operators/interchange/paddle/arguments.h"

#include <utility>

#include "framework/formats/paddle_tensors.h"

namespace oarlock::paddle {
namespace {

using Slots = std::map<std::string, Names, std::less<>>;

std::string_view SlotName(std::string_view word) { return word.substr(0, word.find("...")); }

Slots BySlot(const Slots& given, const Names& slots) {
  const auto positions = given.find("");
  if (positions == given.end()) return given;
  Slots named;
  for (size_t i = 0; i < positions->second.size() && !slots.empty(); ++i) {
    const std::string& slot = slots[std::min(i, slots.size() - 1)];
    if (!positions->second[i].empty() && (i < slots.size() || slot.ends_with("...")))
      named[std::string(SlotName(slot))].push_back(positions->second[i]);
  }
  return named;
}

[[noreturn]] void FailFor(std::string_view names) {
  Fail(ErrorKind::kValue, "it lacks the argument ", Words(names).back());
}

}  // namespace

Arguments::Arguments(Translator& translator, const SourceOp& op, const Translation& translation)
    : translator(translator),
      op_(op),
      inputs_(BySlot(op.inputs, translation.inputs)),
      outputs_(BySlot(op.outputs, translation.outputs)) {}

const SourceBlock& Arguments::block(size_t index) const {
  Require(index < op_.blocks.size(), "it lacks a block");
  return op_.blocks[index];
}

Arguments::Found Arguments::Find(std::string_view names) const {
  for (const std::string& name : Words(names)) {
    Found found;
    if (const auto slot = inputs_.find(name); slot != inputs_.end()) {
      for (const std::string& variable : slot->second) {
        const Values& list = translator.ReadList(variable);
        found.values.insert(found.values.end(), list.begin(), list.end());
        found.variable = &variable;
      }
    }
    if (!found.values.empty()) return found;
    const auto attribute = op_.attributes.find(name);
    if (attribute != op_.attributes.end() &&
        !(attribute->second.numbers.empty() && attribute->second.text.empty()))
      return {{}, &attribute->second};
  }
  return {};
}

bool Arguments::Has(std::string_view names) const {
  const Found found = Find(names);
  return !found.values.empty() || found.attribute != nullptr;
}

Value Arguments::Optional(std::string_view names) const {
  const Values values = Find(names).values;
  return values.empty() ? Value() : values.front();
}

Value Arguments::Input(std::string_view names) const { return List(names).front(); }

Values Arguments::List(std::string_view names) const {
  Values values = Find(names).values;
  if (values.empty()) FailFor(names);
  return values;
}

std::optional<Attribute> Arguments::Known(std::string_view names) const {
  const Found found = Find(names);
  if (found.attribute != nullptr) return *found.attribute;
  if (found.values.empty()) return std::nullopt;
  Attribute attribute;
  for (const Value value : found.values) {
    if (!value.info().IsConstant())
      Fail(ErrorKind::kUnsupported, "its argument ", Words(names).back(), " must be a constant");
    const Tensor& known = value.info().known;
    for (int64_t i = 0; i < known.size(); ++i)
      IsFloat(known.dtype()) ? attribute.Add(known.At<double>(i))
                             : attribute.Add(known.At<int64_t>(i));
  }
  return attribute;
}

Ints Arguments::IntList(std::string_view names, Ints fallback) const {
  std::optional<Attribute> known = Known(names);
  return known && !known->integers.empty() ? std::move(known->integers) : std::move(fallback);
}

std::vector<double> Arguments::FloatList(std::string_view names,
                                         std::vector<double> fallback) const {
  std::optional<Attribute> known = Known(names);
  return known && !known->numbers.empty() ? std::move(known->numbers) : std::move(fallback);
}

int64_t Arguments::Int(std::string_view names, std::optional<int64_t> fallback) const {
  if (const Ints integers = IntList(names); !integers.empty()) return integers.front();
  if (!fallback) FailFor(names);
  return *fallback;
}

double Arguments::Float(std::string_view names, std::optional<double> fallback) const {
  if (const auto numbers = FloatList(names); !numbers.empty()) return numbers.front();
  if (!fallback) FailFor(names);
  return *fallback;
}

std::string Arguments::Text(std::string_view names, std::string_view fallback) const {
  const Attribute* attribute = Find(names).attribute;
  return attribute != nullptr ? attribute->text : std::string(fallback);
}

DType Arguments::Type(std::string_view names, DType fallback) const {
  const std::string name = Text(names);
  const int64_t number = name.empty() ? Int(names, -1) : DTypeNumber(name);
  return number < 0 ? fallback : PaddleDType(number);
}

Sizes Arguments::SizeList(std::string_view names) const {
  const Found found = Find(names);
  if (found.attribute != nullptr) return SizesOf(Shape(found.attribute->integers));
  Sizes sizes;
  for (const Value value : found.values) {
    constexpr int64_t kMostSizes = 32;
    int64_t count = value.shape().Count();
    // Inputs take any size, but the length of a shape is a rank, and must be as declared.
    if (count == kUnknownSize && found.values.size() == 1)
      count = Declared(*found.variable).value_or(value.shape()).Count();
    if (count == kUnknownSize || count > kMostSizes)
      Fail(ErrorKind::kUnsupported, "the length of its argument ", Words(names).back(),
           " is not known");
    const Value flat = Reshape(Cast(value, DType::kInt64), {count});
    for (int64_t i = 0; i < count; ++i) sizes.emplace_back(Slice(flat, 0, i, i + 1));
  }
  return sizes;
}

Value Arguments::Number(std::string_view names, DType dtype, double fallback) const {
  const Found found = Find(names);
  if (!found.values.empty() && !found.values.front().info().IsConstant())
    return Cast(Reshape(found.values.front(), {}), dtype);
  if (!IsFloat(dtype) && Has(names)) {
    const int64_t integer = dtype == DType::kBool ? int64_t{Float(names) != 0} : Int(names);
    // Bounds such as those of clip are often the extremes of a wider type.
    using Limits = std::numeric_limits<int32_t>;
    return program().Constant(Tensor::Scalar(
        dtype, dtype == DType::kInt32 ? std::clamp<int64_t>(integer, Limits::min(), Limits::max())
                                      : integer));
  }
  return program().Constant(Tensor::Scalar(dtype, Float(names, fallback)));
}

const std::string& Arguments::InputName(std::string_view slot) const {
  const auto found = inputs_.find(slot);
  if (found == inputs_.end() || found->second.empty()) FailFor(slot);
  return found->second.front();
}

const Names& Arguments::OutputNames(std::string_view slot) const {
  static const Names kNone;
  const auto found = outputs_.find(SlotName(slot));
  return found != outputs_.end() ? found->second : kNone;
}

std::optional<Shape> Arguments::Declared(const std::string& variable) const {
  const auto& declarations = translator.source.declarations;
  const auto found = declarations.find(variable);
  return found != declarations.end() ? std::optional(found->second.shape) : std::nullopt;
}

std::optional<Shape> Arguments::DeclaredInput(std::string_view slot) const {
  return Declared(InputName(slot));
}

std::optional<Shape> Arguments::DeclaredOutput(std::string_view slot) const {
  const Names& names = OutputNames(slot);
  return names.empty() ? std::nullopt : Declared(names.front());
}

void Arguments::Set(std::string_view slot, Values values) {
  const Names& names = OutputNames(slot);
  if (names.empty()) return;
  if (is_json() && names.size() == 1) return translator.Bind(names.front(), std::move(values));
  Require(names.size() == values.size(), "it has ", names.size(), " outputs for ", values.size(),
          " values");
  for (size_t i = 0; i < names.size(); ++i) {
    // Before Paddle 2.5 a single number had the shape [1].
    const auto declared = translator.source.declarations.find(names[i]);
    const bool boxed = values[i].rank() == 0 && declared != translator.source.declarations.end() &&
                       declared->second.shape == Shape{1};
    translator.Bind(names[i], {boxed ? Reshape(values[i], {1}) : values[i]});
  }
}

}  // namespace oarlock::paddle
