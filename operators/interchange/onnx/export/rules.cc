#include "operators/interchange/onnx/export/rules.h"

#include <algorithm>

#include "framework/program/inference.h"
#include "operators/image/channels.h"
#include "operators/ops.h"

namespace oarlock::onnx {

const Rule* FindRule(std::string_view op) {
  static const Rules rules = [] {
    Rules all;
    for (const auto part : {ElementwiseRules, ShapeRules, IndexRules, ReductionRules, RandomRules,
                            WindowRules, LayerRules, DetectionRules, QuantizedRules}) {
      all.merge(part());
    }
    return all;
  }();
  const auto found = rules.find(op);
  return found == rules.end() ? nullptr : &found->second;
}

Value Widened(Value x) {
  return ItemSize(x.dtype()) < 4 ? Cast(x, IsFloat(x.dtype()) ? DType::kFloat32 : DType::kInt32)
                                 : x;
}

// ONNX has no assertion, but Gather fails on an index that is out of range.
Value WithAssertion(Value x, Value bad, std::string meaning) {
  if (GraphValueOf(bad).is_constant &&
      std::ranges::count(bad.info().known.elements<bool>(), true) == 0)
    return x;
  Writer& writer = WriterOf(x);
  const Values zeros = writer.WriteNode({{{DType::kInt64, bad.shape()}}},
                                        {.type = "Gather", .message = std::move(meaning)},
                                        {writer.List({0}), Cast(bad, DType::kInt64)});
  return x + zeros.front();
}

Value WithoutPadNode(Value x) {
  const Node* node = GraphValueOf(x).producer;
  if (node == nullptr) return x;
  const auto input = [&](int index) { return WriterOf(x).ValueOf(node->inputs[index]); };
  if (node->type == "Transpose")
    return Transpose(WithoutPadNode(input(0)), node->attrs.Get<Ints>("perm"));
  if (node->type != "Pad" || node->attrs.String("mode") != "constant" ||
      !GraphValueOf(input(1)).is_constant || !GraphValueOf(input(2)).is_constant) {
    return x;
  }
  const Ints pads = KnownElements(input(1));
  Ints padding;
  for (int axis = 0; axis < x.rank(); ++axis)
    padding.insert(padding.end(), {pads[axis], pads[x.rank() + axis]});
  const Attrs attrs = {
      {"padding", padding}, {"mode", "constant"}, {"value", input(2).info().known.At<double>(0)}};
  return FindOp("pad").lowering(Values{input(0)}, attrs).front();
}

Value ToOnnxOrder(Value x, const Attrs& attrs) {
  return attrs.Bool("channels_last") && x.rank() > 2 ? ChannelsFirst(x) : x;
}

Value FromOnnxOrder(Value x, const Attrs& attrs) {
  return attrs.Bool("channels_last") && x.rank() > 2 ? ChannelsLast(x) : x;
}

}  // namespace oarlock::onnx
