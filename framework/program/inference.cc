#include "framework/inference.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "framework/float_mode.h"
#include "framework/limits.h"

namespace oarlock {
namespace {

// Enough for any shape.
constexpr int64_t kMaxCarriedElements = 32;

// Runs lowerings for their types alone.
class TypeBuilder final : public Builder {
 public:
  Value Add(ValueInfo info) { return {this, &infos_.emplace_back(std::move(info))}; }

  Values Emit(const OpDef& def, Inputs inputs, Attrs attrs) override {
    attrs = def.Check(inputs.size(), attrs);
    if (!def.shape_rule) return def.lowering(inputs, attrs);
    return {Add(std::move(InferOutputs(def, inputs, attrs).front()))};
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

// An op that only moves elements also carries sizes of which only some are known.
Tensor CarriedValue(const OpDef& def, Inputs inputs, const Attrs& attrs, const TensorType& output) {
  if (def.lowering || def.Is(kCanFail | kHasEffects) || !IsCarried(output)) return {};
  const auto constant = [](Value input) { return input.info().IsConstant(); };
  if (std::all_of(inputs.begin(), inputs.end(), constant))
    return Evaluate(def, inputs, attrs, output);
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
  return any_known ? Evaluate(def, filled, attrs, output) : Tensor();
}

}  // namespace

std::vector<ValueInfo> InferOutputs(const OpDef& def, Inputs inputs, const Attrs& attrs) {
  std::vector<ValueInfo> outputs;
  if (def.shape_rule) {
    ValueInfo& output = outputs.emplace_back(def.shape_rule(inputs, attrs));
    RequireWithinLimits(output.shape, "the result");
    if (!output.known) output.known = CarriedValue(def, inputs, attrs, output);
    return outputs;
  }
  if (!def.lowering) Fail(ErrorKind::kUnsupported, "it cannot be built directly");
  TypeBuilder builder;
  Values copies;
  for (const Value input : inputs) copies.push_back(builder.Add(input.info()));
  for (const Value output : def.lowering(copies, attrs)) outputs.push_back(output.info());
  return outputs;
}

Tensor Evaluate(const OpDef& def, Inputs inputs, const Attrs& attrs, const TensorType& output) {
  Tensor result(output);
  if (result.size() == 0) return result;
  if (def.view) {
    const Tensor& source = inputs[0].info().known;
    if (const auto view = def.view(Layout::Dense(source.shape()), inputs, attrs, output.shape)) {
      CopyStrided(output.dtype, source.data(), *view, result.data(), Layout::Dense(output.shape));
    }
    return result;
  }

  std::vector<std::byte*> slots;
  std::vector<Address> addresses;
  const auto operand = [&](const Tensor& tensor) {
    const int buffer = static_cast<int>(slots.size());
    slots.push_back(tensor.data());
    addresses.push_back({buffer, 0});
    Layout layout = Layout::Dense(tensor.shape());
    if (def.Is(kElementwise)) layout = layout.BroadcastTo(output.shape);
    return Operand{buffer, tensor.size(), tensor.dtype(), layout};
  };
  PrimitiveCall call{&def, attrs, {}, operand(result)};
  for (const Value input : inputs) call.inputs.push_back(operand(input.info().known));

  const auto kernel = MakeKernel(call);
  const auto scratch = Allocate(kernel->needs().scratch_bytes);
  const auto workspace = Allocate(kernel->needs().workspace_bytes);
  KernelContext context;
  context.scratch = scratch.get();
  context.workspace = workspace.get();
  const FloatMode mode;
  kernel->Run({slots.data(), addresses.data()}, context);
  return result;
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
