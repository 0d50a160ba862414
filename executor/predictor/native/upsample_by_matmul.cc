#include <utility>

#include "executor/predictor/native/fold.h"
#include "operators/image/channels.h"
#include "operators/ops.h"

namespace oarlock::inference {
namespace {

// Whether it is a transposed convolution that turns each pixel into a square of its own.
bool WindowsTileOutput(const Op& op) {
  if (op.def->name != "conv_transpose") return false;
  const Shape& weights = op.inputs[1]->shape;
  const auto is = [&](const char* name, const Ints& value) {
    return op.attrs.Get<Ints>(name) == value;
  };
  return weights.rank() == 4 && weights.IsKnown() && is("strides", weights.Sub(2, 4)) &&
         is("dilations", {1, 1}) && is("padding", {0, 0, 0, 0}) && is("output_padding", {0, 0}) &&
         is("output_size", {}) && !op.attrs.Bool("same") && op.attrs.Int("groups") == 1;
}

Value AsMatMul(Inputs in, const Attrs& attrs) {
  const Value x = FromUserOrder(in[0], attrs);
  const Shape shape = in[1].shape();
  const int64_t filters = shape[1];
  const int64_t columns = shape.Count(1, 4);
  Value y = MatMul(x, Reshape(Transpose(in[1], {0, 2, 3, 1}), {shape[0], columns}));
  if (in.size() == 3) y = y + Reshape(BroadcastTo(in[2], {shape.Count(2, 4), filters}), {columns});
  const Sizes image = SizesOf(x, 0, 3);
  y = Reshape(y, {image[0], image[1], image[2], shape[2], shape[3] * filters});
  y = Reshape(Transpose(y, {0, 1, 3, 2, 4}),
              {image[0], image[1].Times(shape[2]), image[2].Times(shape[3]), filters});
  return ToUserOrder(y, attrs);
}

}  // namespace

void UpsampleByMatMul(Program& program) {
  CursorGuard cursor(program);
  cursor->block = &program.root();
  cursor->source_is_fixed = true;
  for (auto& op : std::exchange(program.root().ops, {})) {
    if (!WindowsTileOutput(*op)) {
      program.Adopt(program.root(), std::move(*op));
      continue;
    }
    cursor->source = op->source;
    Values inputs;
    for (Var* input : op->inputs) inputs.push_back(program.ValueOf(input));
    Op copy = {&FindOp("assign"), {&VarOf(AsMatMul(inputs, op->attrs))}, op->outputs};
    copy.id = op->id;
    copy.source = op->source;
    program.Adopt(program.root(), std::move(copy));
  }
}

}  // namespace oarlock::inference
