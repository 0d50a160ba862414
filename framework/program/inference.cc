#include "framework/program/inference.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "framework/limits.h"
#include "framework/program/evaluate.h"
#include "framework/program/widen.h"

namespace oarlock {
namespace {

// Integer tensors of up to this size are tracked by value, which is enough for any shape.
constexpr int64_t kMaxCarriedElements = 32;

// Runs lowerings for their types alone.
class TypeBuilder final : public Builder {
 public:
  Value Add(ValueInfo info) { return {this, &infos_.emplace_back(std::move(info))}; }

  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override {
    attrs = def.Check(inputs.size(), attrs);
    if (NeedsWidening(def, inputs, attrs)) return EmitWidened(*this, def, inputs, attrs);
    if (!def.shape_rule) return def.lowering(inputs, attrs);
    Values outputs;
    for (ValueInfo& output : InferOutputs(def, inputs, attrs))
      outputs.push_back(Add(std::move(output)));
    return outputs;
  }

 private:
  std::deque<ValueInfo> infos_;
};

bool IsCarried(const TensorType& type) {
  const int64_t count = type.shape.Count();
  return !IsFloat(type.dtype) && type.shape.IsKnown() && count <= kMaxCarriedElements;
}

Tensor UnknownElements(const TensorType& type) {
  return Tensor::Of(type.shape, Ints(type.shape.Count(), kUnknownElement));
}

// Returns the elements of a small integer output, if inference can tell them. An op that only moves
// elements also propagates partly known inputs, with kUnknownElement in the unknown places.
Tensor CarriedValue(const OpDef& def, Inputs inputs, const Attrs& attrs, const TensorType& output) {
  if (def.lowering || !IsCarried(output)) return {};
  if (std::vector<Tensor> folded = TryFold(def, inputs, attrs, {{{output}}}, {kMaxCarriedElements});
      !folded.empty())
    return folded.front();
  if (!def.Is(kMovesData) || output.dtype != DType::kInt64) return {};

  TypeBuilder builder;
  Values filled;
  bool any_known = false;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    ValueInfo info = inputs[i].info();
    if (def.size_input == i ? !info.IsConstant() : !IsCarried(info)) return {};
    any_known |= def.size_input != i && info.known;
    if (!info.known) info.known = UnknownElements(info);
    filled.push_back(builder.Add(std::move(info)));
  }
  return any_known ? Evaluate(def, filled, attrs, {{{output}}}).front() : Tensor();
}

}  // namespace

std::vector<ValueInfo> InferOutputs(const OpDef& def, Inputs inputs, const Attrs& attrs) {
  std::vector<ValueInfo> outputs;
  const bool widens = NeedsWidening(def, inputs, attrs);
  if (def.shape_rule && !widens) {
    outputs = def.shape_rule(inputs, attrs);
    for (const ValueInfo& output : outputs) RequireWithinLimits(output.shape, "the result");
    if (outputs.size() == 1 && !outputs[0].known)
      outputs[0].known = CarriedValue(def, inputs, attrs, outputs[0]);
    return outputs;
  }
  if (!def.lowering && !widens) Fail(ErrorKind::kUnsupported, "it cannot be built directly");
  TypeBuilder builder;
  Values copies;
  for (const Value input : inputs) copies.push_back(builder.Add(input.info()));
  const Values results =
      widens ? EmitWidened(builder, def, copies, attrs) : def.lowering(copies, attrs);
  for (const Value output : results) outputs.push_back(output.info());
  return outputs;
}

Ints KnownElements(Value sizes) {
  RequireType(sizes.dtype() == DType::kInt64, "sizes must be int64");
  Require(sizes.rank() == 1 && sizes.shape().IsKnown() && sizes.shape()[0] <= kMaxCarriedElements,
          "sizes must be a short vector of a known length");
  const Tensor known = sizes.info().known ? sizes.info().known : UnknownElements(sizes.info());
  const auto elements = known.elements<int64_t>();
  return {elements.begin(), elements.end()};
}

}  // namespace oarlock
