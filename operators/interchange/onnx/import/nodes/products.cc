// Matrix products.
#include <cmath>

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

}  // namespace
}  // namespace oarlock::onnx::importing
