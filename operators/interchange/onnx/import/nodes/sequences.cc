// Sequences and optionals. They exist only while a model is translated, so the file must decide how
// long a sequence is, and whether an optional has a value. An optional that has one is that value.
#include <algorithm>
#include <utility>
#include <vector>

#include "operators/control_flow/flow.h"
#include "operators/interchange/imported.h"
#include "operators/interchange/onnx/import/node.h"

namespace oarlock::onnx::importing {
namespace {

// Counts a position from the start. It must lie in [-length, last].
int64_t SequencePosition(const Size& given, int64_t length, int64_t last) {
  RequireSupport(given.is_known(), "sequences that change at a position that only a run can tell");
  Require(given.number() >= -length && given.number() <= last, "position ", given.number(),
          " is out of range for a sequence of ", length);
  return given.number() < 0 ? given.number() + length : given.number();
}

const Translated kSequenceEmpty("SequenceEmpty", [](Node& node) {
  node.Ignore("dtype");
  return node.MakeSequence({});
});

const Translated kSequenceConstruct("SequenceConstruct", [](Node& node) {
  return node.MakeSequence(node.InputsFrom(0));
});

const Translated kSequenceLength("SequenceLength", [](Node& node) {
  return node.Integer(std::ssize(node.Sequence(0)));
});

const Translated kSequenceAt("SequenceAt", [](Node& node) {
  const Values elements = node.Sequence(0);
  const int64_t length = std::ssize(elements);
  const Size given(node.Folded(node.Input(1)));
  if (given.is_known()) return elements[SequencePosition(given, length, length - 1)];
  RequireBlockLimit(node.program());
  Require(length > 0, "the sequence is empty");
  std::vector<Branch> branches;
  for (const Value element : elements) {
    RequireSupport(element.rank() == elements[0].rank(), "tensors whose rank only a run can tell");
    branches.emplace_back([element] { return Values{element}; });
  }
  const Value position = given.In(node.program());
  return Switch(Call("index", {Iota(position, length), position}), branches).front();
});

const Translated kSequenceInsert("SequenceInsert", [](Node& node) {
  Values elements = node.Sequence(0);
  const int64_t length = std::ssize(elements);
  const Size given = node.Optional(2) ? Size(node.Folded(node.Input(2))) : length;
  elements.insert(elements.begin() + SequencePosition(given, length, length), node.Input(1));
  return node.MakeSequence(std::move(elements));
});

const Translated kSequenceErase("SequenceErase", [](Node& node) {
  Values elements = node.Sequence(0);
  const int64_t length = std::ssize(elements);
  const Size given = node.Optional(1) ? Size(node.Folded(node.Input(1))) : -1;
  elements.erase(elements.begin() + SequencePosition(given, length, length - 1));
  return node.MakeSequence(std::move(elements));
});

const Translated kConcatFromSequence("ConcatFromSequence", [](Node& node) {
  const Values elements = node.Sequence(0);
  Require(!elements.empty(), "the sequence is empty");
  return node.Bool("new_axis") ? Stack(elements, node.Int("axis"))
                               : Concat(elements, node.Int("axis"));
});

const Translated kSequenceMap("SequenceMap", [](Node& node) {
  const size_t length = node.Sequence(0).size();
  const Values given = node.AnyInputsFrom(0);
  std::vector<Values> mapped(node.outputs());
  node.Ignore("body");  // The sequence may be empty.
  for (size_t position = 0; position < length; ++position) {
    Values inputs = given;
    for (Value& input : inputs) {
      const Container* container = node.ContainerOf(input);
      if (container == nullptr) continue;
      Require(container->elements.size() == length, "its sequences differ in length");
      input = container->elements[position];
    }
    const Values results = node.Inline("body", inputs);
    Require(results.size() == mapped.size(), "its body has the wrong number of outputs");
    for (size_t i = 0; i < results.size(); ++i) mapped[i].push_back(results[i]);
  }
  Values outputs;
  for (Values& elements : mapped) outputs.push_back(node.MakeSequence(std::move(elements)));
  return outputs;
});

bool HasElement(Node& node) {
  const Value optional = node.AnyInput(0);
  const Container* container = optional ? node.ContainerOf(optional) : nullptr;
  return optional && (container == nullptr || container->is_sequence);
}

const Translated kOptional("Optional", [](Node& node) {
  node.Ignore("type");
  return HasElement(node) ? node.AnyInput(0) : node.MakeEmptyOptional();
});

const Translated kOptionalHasElement("OptionalHasElement", [](Node& node) {
  return node.program().Constant(Tensor::Of<bool>({}, {HasElement(node)}));
});

const Translated kOptionalGetElement("OptionalGetElement", [](Node& node) {
  Require(HasElement(node), "the optional is empty");
  return node.AnyInput(0);
});

}  // namespace
}  // namespace oarlock::onnx::importing
