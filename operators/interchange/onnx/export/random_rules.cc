// Random numbers. The file gives their distributions, and its runtime draws them.
//
// ONNX has no keys. So the random state, and each key that comes from it, is a node without a type,
// which no other node reads. A key only tells which draws are the same one, as are a dropout's and
// its gradient's.
#include <string>
#include <utility>

#include "operators/interchange/onnx/export/rules.h"
#include "operators/ops.h"

namespace oarlock::onnx {
namespace {

// The numbers of a key that is fed or computed are fixed, and only Oarlock knows them.
const GraphValue* DrawnKey(Value key) {
  const GraphValue& value = GraphValueOf(key);
  if (value.producer == nullptr || !value.producer->type.empty())
    throw Inexpressible{"ONNX cannot draw by a given key"};
  return &value;
}

Written FoldedKey(const Site& op) {
  DrawnKey(op.in[0]);
  return op.writer.WriteNode(op.outputs, {.message = "ONNX has no random keys"}, {});
}

Written Drawn(const Site& op, std::string type, Attrs attrs) {
  Node node = {.type = std::move(type), .attrs = std::move(attrs), .key = DrawnKey(op.in[0])};
  const Value shape = Concat({ShapeOf(op.in[0]), op.in[1]}, 0);
  const Value zero = op.writer.Constant(Tensor::Scalar(op.output().dtype, 0.0));
  return op.writer.WriteNode(op.outputs, std::move(node), {Call("broadcast_to", {zero, shape})});
}

}  // namespace

Rules RandomRules() {
  return {
      {"fold_key", FoldedKey},
      {"random_unit", [](const Site& op) { return Drawn(op, "RandomUniformLike", {}); }},
      {"normal",
       [](const Site& op) {
         const Attrs attrs = {{"mean", 0.0}, {"scale", 1.0}};
         const Value standard = Drawn(op, "RandomNormalLike", attrs).values.front();
         return standard * op.attrs.Float("std") + op.attrs.Float("mean");
       }},
  };
}

}  // namespace oarlock::onnx
