// One of Paddle's ops, as its translation sees it.
//
// From release to release an argument changes its name, and moves between the attributes and the
// inputs. So each method takes several names, as in "ShapeTensor Shape shape", and uses the first
// that the op has, as an input or as an attribute that is not empty.
#pragma once

#include <optional>

#include "operators/interchange/paddle/translator.h"
#include "operators/ops.h"

namespace oarlock::paddle {

class Arguments {
 public:
  Arguments(Translator& translator, const SourceOp& op, const Translation& translation);

  const std::string& type() const { return op_.type; }
  bool is_json() const { return translator.source.positional; }
  Program& program() const { return translator.program; }
  const SourceBlock& block(size_t index) const;

  bool Has(std::string_view names) const;
  Value Input(std::string_view names = "X") const;
  // No value if the op lacks it.
  Value Optional(std::string_view names) const;
  Values List(std::string_view names) const;

  // These read arguments that must not depend on data. Without a fallback, the op must have them.
  int64_t Int(std::string_view names, std::optional<int64_t> fallback = {}) const;
  double Float(std::string_view names, std::optional<double> fallback = {}) const;
  bool Bool(std::string_view names, bool fallback = false) const {
    return Int(names, fallback ? 1 : 0) != 0;
  }
  Ints IntList(std::string_view names, Ints fallback = {}) const;
  std::vector<double> FloatList(std::string_view names, std::vector<double> fallback = {}) const;
  std::string Text(std::string_view names, std::string_view fallback = "") const;
  // The type of an element; a negative number stands for the fallback.
  DType Type(std::string_view names, DType fallback) const;
  int Axis(std::string_view names, int rank, int64_t fallback) const {
    return NormalizeAxis(Int(names, fallback), rank);
  }

  // These read arguments that may depend on data. A number is 0-d and of the given type.
  Sizes SizeList(std::string_view names) const;
  Value Number(std::string_view names, DType dtype, double fallback) const;

  const std::string& InputName(std::string_view slot) const;
  const Names& OutputNames(std::string_view slot) const;
  // What the program declares for the slot, if it does.
  std::optional<Shape> DeclaredInput(std::string_view slot) const;
  std::optional<Shape> DeclaredOutput(std::string_view slot) const;
  // Does nothing for a slot that the op lacks.
  void Set(std::string_view slot, Values values);

  Translator& translator;

 private:
  struct Found {
    Values values;
    const Attribute* attribute = nullptr;
    const std::string* variable = nullptr;  // The last variable that the values are from.
  };

  std::optional<Shape> Declared(const std::string& variable) const;
  Found Find(std::string_view names) const;
  std::optional<Attribute> Known(std::string_view names) const;

  const SourceOp& op_;
  std::map<std::string, Names, std::less<>> inputs_;
  std::map<std::string, Names, std::less<>> outputs_;
};

}  // namespace oarlock::paddle
