// Matrix products.
#include <cmath>

#include "operators/control_flow/flow.h"
#include "operators/interchange/onnx/import/node.h"

namespace oarlock::onnx::importing {
namespace {

const Translated kMatMul("MatMul", [](Node& node) { return MatMul(node.Input(0), node.Input(1)); });

// Integers stay exact, unless a factor is a fraction. Then the sum is made in float64, and cut.
const Translated kGemm("Gemm", [](Node& node) {
  node.Ignore("broadcast");  // Before opset 7, the third input broadcasts only with this.
  const double alpha = node.Float("alpha", 1);
  const double beta = node.Float("beta", 1);
  const Value product =
      MatMul(node.Input(0), node.Input(1), node.Bool("transA"), node.Bool("transB"));
  const auto is_whole = [](double factor) {
    return factor == std::trunc(factor) && std::abs(factor) <= std::numeric_limits<int32_t>::max();
  };
  const DType dtype = IsFloat(product.dtype())            ? product.dtype()
                      : is_whole(alpha) && is_whole(beta) ? DType::kInt64
                                                          : DType::kFloat64;
  const auto times = [&](Value x, double factor) {
    x = Cast(x, dtype);
    return factor == 1 ? x : x * node.program().Constant(Tensor::Scalar(dtype, factor));
  };
  Value y = times(product, alpha);
  if (const Value c = node.Optional(2); c && beta != 0) y = y + times(c, beta);
  return Cast(y, product.dtype());
});

const Translated kEinsum("Einsum", [](Node& node) {
  return Call("einsum", node.InputsFrom(0), {{"equation", node.Text("equation")}});
});

const Translated kDet("Det", [](Node& node) { return Call("det", {node.Input()}); });

// The pairs of a token and a group are sorted by group, and a loop takes them a tile at a time. So
// the work is that of the chosen groups alone, and no size depends on the choice.
const Translated kGroupedMatMul("GroupedMatMul", [](Node& node) {
  constexpr int64_t kMostTileRows = 32;
  const Value x = node.Input(0);
  const Value weights = node.Input(1);
  const Value chosen = node.Input(2);
  const Value bias = node.Optional(3);
  const bool transposed = node.Bool("transB");
  Require(x.rank() == 2 && weights.rank() == 3 && chosen.rank() == 2,
          "it takes inputs of the ranks 2, 3 and 2");
  const Sizes shape = {SizeOf(x, 0), SizeOf(chosen, 1), SizeOf(weights, transposed ? 1 : 2)};
  const Size pairs = shape[0].Times(shape[1]);
  const Value groups =
      Call("check_index",
           {Reshape(Cast(chosen, DType::kInt64), {pairs}), SizeOf(weights, 0).In(node.program())},
           {{"what", "group"}});
  const Value order = Call("argsort", {groups, ShapeOf(groups)});
  const Value sorted = Call("gather", {groups, order});
  const Value tile = Iota(x, Size(Clip(shape[0].In(node.program()), 1, kMostTileRows)));
  const Value total = pairs.In(node.program());

  const auto multiply_tile = [&](const Values& states) -> Values {
    const Value places = states[0] + tile;
    const Value group = Call("gather", {sorted, states[0]});
    const Value belongs = (places < total) & Equal(Call("gather", {sorted, places}), group);
    const Value rows = Where(belongs, Call("gather", {order, places}), -1);
    const Value tokens = Call("gather", {x, FloorDivide(rows, shape[1].In(node.program()))});
    Value y = MatMul(tokens, Call("gather", {weights, group}), false, transposed);
    if (bias) y = y + Call("gather", {bias, group});
    return {states[0] + Sum(belongs), Call("scatter", {states[1], rows, y})};
  };
  const Values last = While([&](const Values& states) { return states[0] < total; }, multiply_tile,
                            {node.Integer(0), Full(x, {pairs, shape[2]}, 0)});
  return Reshape(last[1], shape);
});

}  // namespace
}  // namespace oarlock::onnx::importing
