// An ONNX node, as its translation sees it. The table of translations is in nodes/:
//
//   const Translated kSwish("Swish", [](Node& node) {
//     return node.Input() * Sigmoid(node.Input() * node.Float("alpha", 1));
//   });
//
// A node is refused if its translation leaves an attribute or an input unread. So an argument that
// we do not know, of an old opset or a new one, is never dropped in silence.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "framework/program.h"
#include "operators/ops.h"

namespace oarlock::onnx::proto {
class Attribute;
class Node;
}  // namespace oarlock::onnx::proto

namespace oarlock::onnx::importing {

class Translator;

using Attributes = std::map<std::string, const proto::Attribute*, std::less<>>;

// A sequence, or an empty optional. A variable that no op writes or reads stands for it.
struct Container {
  bool is_sequence;
  Values elements = {};
};

class Node {
 public:
  Node(Translator& translator, const proto::Node& source, Attributes attributes);

  const std::string& type() const;
  int64_t opset() const;
  Program& program() const;

  Value Input(int index = 0);
  // No value if it is left out.
  Value Optional(int index);
  Values InputsFrom(int first);
  // An input that older opsets have as this attribute. No value if there is neither.
  Value InputOrAttribute(int index, std::string_view attribute);

  // The functions above give only tensors, and refuse a container. These two take it.
  Value AnyInput(int index);
  Values AnyInputsFrom(int first);
  // Null for a tensor.
  const Container* ContainerOf(Value value) const;
  // The elements of an input that must be a sequence.
  Values Sequence(int index);
  Value MakeSequence(Values elements);
  Value MakeEmptyOptional();

  int outputs() const;
  bool Wants(int output) const;
  // The shape that the file declares for an output, or for an output of the graph in this
  // attribute. Files get these wrong, so they serve only where nothing else can tell.
  std::optional<Shape> Declared(int output = 0) const;
  std::optional<Shape> Declared(std::string_view graph, int output);
  // float16 or bfloat16 if an input has that type in the file, and else 0.
  int64_t NarrowType(int input) const;
  // The same for the outputs. They have the type of the first float input, unless the translation
  // has read or set another one, or has inlined a graph.
  Ints NarrowTypes(size_t count) const;
  void SetOutputType(int64_t element_type) { output_type_ = element_type; }

  // The input's element type if that is one of code_types.h, and else 0. A node with such an input
  // is refused unless its translation asks.
  int64_t CodeType(int input);

  // Without a default, the attribute must be there.
  bool Has(std::string_view name) const { return attributes_.contains(name); }
  int64_t Int(std::string_view name);
  int64_t Int(std::string_view name, int64_t otherwise);
  bool Bool(std::string_view name, bool otherwise = false);
  int Axis(int64_t otherwise, int rank) { return NormalizeAxis(Int("axis", otherwise), rank); }
  double Float(std::string_view name, double otherwise);
  std::string Text(std::string_view name, std::string_view otherwise = "");
  // One of `choices`, of which the first is the default.
  std::string Choice(std::string_view name, std::initializer_list<std::string_view> choices);
  Ints List(std::string_view name, const Ints& otherwise = {});
  std::vector<double> Floats(std::string_view name);
  std::vector<std::string> Texts(std::string_view name);
  // Reads an attribute that is a number, a list of numbers or a tensor.
  Tensor AsTensor(std::string_view name);
  DType Type(std::string_view name, DType otherwise);
  // For an attribute that cannot change the result.
  void Ignore(std::string_view name) { Find(name); }

  // Writes the graph of this attribute at the program's cursor, and returns its outputs.
  Values Inline(std::string_view graph, const Values& inputs);
  // The same for a graph whose outputs may be containers.
  Values InlineAny(std::string_view graph, const Values& inputs);

  // The elements of a value that the file fixes, a weight included, or else no tensor.
  Tensor Known(Value value) const;
  // Replaces the value by a constant if the file fixes it, so that sizes stay known.
  Value Folded(Value value) const;
  Value Integers(const Ints& numbers) const;
  Value Integer(int64_t number) const { return Size(number).In(program()); }

  void RequireAllRead() const;

 private:
  const proto::Attribute* Find(std::string_view name);
  // Null if it is absent.
  const proto::Attribute* Find(std::string_view name, int type);

  Translator& translator_;
  const proto::Node& source_;
  Attributes attributes_;
  std::set<std::string, std::less<>> attributes_read_;
  std::set<int> inputs_read_;
  std::set<int> code_types_read_;
  std::optional<int64_t> output_type_;
  Ints inlined_types_;
};

using Translation = std::function<Values(Node&)>;

// Adds to the table when the library loads. `types` has spaces between its names. An op of another
// domain is named as in "com.microsoft.Gelu", and its `Node::type` is still "Gelu".
struct Translated {
  Translated(std::string_view types, const Translation& write);
  Translated(std::string_view types, const std::function<Value(Node&)>& write);
};

const Translation* FindTranslation(const std::string& type);
std::vector<std::string> TranslatedTypes();

template <class... Parts>
void RequireSupport(bool holds, const Parts&... what) {
  if (!holds) Fail(ErrorKind::kUnsupported, "Oarlock lacks ", what...);
}

Ints IntsOf(const Tensor& tensor);
// The elements of an integer vector, whose length must be known.
Sizes ElementsOf(Value vector);
// Gives the vector this length, even if the file leaves it open. Another length is an error.
Value WithLength(Value vector, int64_t length);

}  // namespace oarlock::onnx::importing
