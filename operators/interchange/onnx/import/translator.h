// Writes our ops for the nodes of one graph or function. Inner ones get translators of their own.
#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>

#include "framework/passes/def_use.h"
#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/onnx/import/source.h"

namespace oarlock::onnx::importing {

// What the translators of one model share.
struct Workspace {
  const Source& source;
  Program program = {};
  std::map<std::string, Tensor> weights = {};
  DefUse def_use = {};
  // A loop's graph is translated more than once, but has one set of weights.
  std::unordered_map<const void*, Value> weight_of = {};
  std::unordered_map<const Var*, Container> containers = {};
  int64_t nodes_written = 0;
  std::set<std::filesystem::path> data_files = {};
};

// The outputs of a node or a graph, and the narrow type of each.
struct Results {
  Values values;
  Ints narrow_types;
};

// Nothing if the rank is left open too.
std::optional<Shape> DeclaredShape(const proto::ValueInfo& value);

class Translator {
 public:
  // Makes the translator of the model's outermost graph.
  explicit Translator(Workspace& workspace);

  Program& program() const { return workspace_.program; }
  int64_t opset() const { return opset_; }

  // `narrow` is the element type if that is float16, bfloat16 or one of code_types.h in the file,
  // and else 0.
  void Bind(const std::string& name, Value value, int64_t narrow);
  // No value for the empty name, which leaves an input out.
  Value Bound(const std::string& name) const;
  // The same for computing. Each reader of a 16-bit weight gets its own cast to float32, so that
  // the wide copy is short-lived, or is never made.
  Value Read(const std::string& name) const;
  // Writes the graph at the program's cursor, and returns its outputs. Its inputs must be bound.
  Results Translate(const proto::Graph& graph);
  // For a graph of `node`, whose inputs go with those of the graph by position.
  Results Inline(const proto::Graph& graph, const Values& inputs, const proto::Node& node) const;

  // The narrow type that `Bind` was given. Those types are float32 here, but a CastLike has to
  // round to them.
  int64_t NarrowType(const std::string& name) const;
  // The shape that the graph declares for one of its values.
  std::optional<Shape> Declared(const std::string& name) const;

  Tensor Decode(const proto::Tensor& tensor) const;
  Tensor Known(Value value) const;

  // Returns a value that stands for the container.
  Value Hold(Container container);
  const Container* ContainerOf(Value value) const;

 private:
  Translator Inner() const;
  void CountNodes(int64_t count) const;
  void Translate(const Nodes& nodes);
  Results Write(const proto::Node& source);
  Results ResultsOf(const std::vector<std::string>& names) const;
  Attributes AttributesOf(const proto::Node& source) const;
  Results Call(const proto::Function& function, const proto::Node& caller) const;
  // A float tensor with axes becomes a weight, and any other a constant. `key` identifies its
  // source in the file.
  Value WeightOrConstant(const void* key, const std::string& name, const Tensor& value);
  // Puts the value in a variable with the name that the model has for it.
  Value Named(Value value, const std::string& name, size_t first_new_var);
  // A name for a new variable: `name` if that is unused or a temporary can give it up.
  std::string FreeName(const std::string& name);

  Workspace& workspace_;
  const Translator* outer_ = nullptr;      // The enclosing graph. A function has none.
  const Attributes* arguments_ = nullptr;  // In a function: the attributes of the call.
  int64_t opset_ = 0;
  int depth_ = 0;
  std::unordered_map<std::string, Value> values_;
  std::unordered_map<std::string, int64_t> narrow_types_;
  std::unordered_map<std::string, const proto::ValueInfo*> declared_;
};

}  // namespace oarlock::onnx::importing
