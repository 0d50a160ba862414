#include "framework/program/evaluate.h"

#include <algorithm>
#include <utility>

#include "framework/program/inference.h"
#include "framework/program/widen.h"

namespace oarlock {
namespace {

// Returns no tensors if `work` fails. The op then stays unfolded, and a run that needs it reports
// the error.
template <class Work>
std::vector<Tensor> UnlessItFails(const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    // What gets folded must not depend on the available memory.
    if (error.kind() == ErrorKind::kMemory) throw;
    return {};
  }
}

}  // namespace

bool CanFold(const OpDef& def) {
  return !def.Is(kCanFail | kHasEffects) && (def.reference || def.view || def.lowering);
}

std::vector<Tensor> TryFold(const OpDef& def, Inputs inputs, const Attrs& attrs,
                            std::span<const ValueInfo> outputs, const FoldOptions& options) {
  const auto is_constant = [](Value input) { return input.info().IsConstant(); };
  const auto is_small = [&](const ValueInfo& output) {
    return output.shape.IsKnown() && output.shape.Count() <= options.most_elements;
  };
  if (!CanFold(def) || !std::ranges::all_of(inputs, is_constant) ||
      !std::ranges::all_of(outputs, is_small))
    return {};
  return UnlessItFails([&] {
    if (def.IsKernel(inputs, {Device::kCpu, options.isa}) && !NeedsWidening(def, inputs, attrs))
      return Evaluate(def, inputs, attrs, outputs, options);
    FoldingBuilder builder(options);
    Values constants;
    for (const Value input : inputs) constants.push_back(builder.Constant(input.info().known));
    std::vector<Tensor> results;
    for (const Value result : builder.Emit(def, constants, attrs))
      results.push_back(result.info().known);
    return results;
  });
}

std::vector<Tensor> ComputeOutputs(const Op& op, const std::function<Tensor(Var&)>& known,
                                   int64_t most_elements) {
  if (op.body != nullptr || !op.blocks.empty()) return {};
  FoldingBuilder builder;
  Values inputs;
  for (Var* input : op.inputs) {
    const Tensor value = known(*input);
    if (!value) return {};
    inputs.push_back(builder.Constant(value));
  }
  return UnlessItFails([&] {
    const std::vector<ValueInfo> outputs = InferOutputs(*op.def, inputs, op.attrs);
    if (op.inputs.empty() && outputs.front().known) return std::vector{outputs.front().known};
    return TryFold(*op.def, inputs, op.attrs, outputs, {most_elements});
  });
}

std::vector<Tensor> Evaluate(const OpDef& def, Inputs inputs, const Attrs& attrs,
                             std::span<const ValueInfo> outputs, const FoldOptions& options) {
  std::vector<Tensor> results;
  for (const TensorType& output : outputs) results.emplace_back(output);
  if (std::ranges::all_of(results, [](const Tensor& result) { return result.size() == 0; }))
    return results;
  const Tensor& first = results.front();
  if (def.view) {
    const Tensor& source = inputs[0].info().known;
    if (const auto view = def.view(Layout::Dense(source.shape()), inputs, attrs, first.shape()))
      CopyStrided(first.dtype(), source.data(), *view, first.data(), Layout::Dense(first.shape()));
    return results;
  }

  std::vector<std::byte*> buffers;
  const auto operand = [&](const Tensor& tensor) {
    buffers.push_back(tensor.data());
    Layout layout = Layout::Dense(tensor.shape());
    if (def.Is(kElementwise)) layout = layout.BroadcastTo(first.shape());
    return Operand{static_cast<int>(buffers.size()) - 1, tensor.size(), tensor.dtype(), layout};
  };
  // Integers are exact on any kernel, and for the few of a shape the reference kernel is the
  // quickest to make.
  const auto is_size = [](const TensorType& x) {
    constexpr int64_t kMostSizes = 32;
    return !IsFloat(x.dtype) && x.shape.Count() <= kMostSizes;
  };
  const bool on_sizes =
      std::ranges::all_of(outputs, is_size) && std::ranges::all_of(inputs, is_size, &Value::info);
  PrimitiveCall call{.def = &def, .attrs = attrs, .isa = on_sizes ? Isa::kReference : options.isa};
  for (const Value input : inputs) call.inputs.push_back(operand(input.info().known));
  for (const Tensor& result : results) call.outputs.push_back(operand(result));
  RunAlone(*MakeKernel(call), buffers, options.flushes || def.Is(kFlushes));
  return results;
}

Values FoldingBuilder::Emit(const OpDef& def, Inputs inputs, Attrs attrs) {
  attrs = def.Check(inputs.size(), attrs);
  if (NeedsWidening(def, inputs, attrs)) return EmitWidened(*this, def, inputs, attrs);
  if (def.lowering) {
    const bool outer = std::exchange(options_.flushes, options_.flushes || def.Is(kFlushes));
    Values outputs = def.lowering(inputs, attrs);
    options_.flushes = outer;
    return outputs;
  }
  const std::vector<ValueInfo> types = InferOutputs(def, inputs, attrs);
  Values outputs;
  for (const Tensor& result : types.front().known ? std::vector{types.front().known}
                                                  : Evaluate(def, inputs, attrs, types, options_))
    outputs.emplace_back(this, &values_.emplace_back(ValueInfo{result.type(), result}));
  return outputs;
}

}  // namespace oarlock
