// ONNX Runtime's activations, alone or fused with a bias, a product or a convolution. The compiler
// fuses them again.
#include <algorithm>
#include <cstddef>
#include <numeric>
#include <string>
#include <vector>

#include "operators/interchange/onnx/import/node.h"

namespace oarlock::onnx::importing {
namespace {

Value ExactGelu(Value x) { return Call("gelu", {x}); }
Value TanhGelu(Value x) { return Call("gelu", {x}, {{"approximate", true}}); }
Value Biased(Value x, Value bias) { return bias ? x + bias : x; }

const Translated kGelu("com.microsoft.Gelu", [](Node& node) { return ExactGelu(node.Input()); });

const Translated kBiasGelu("com.microsoft.BiasGelu",
                           [](Node& node) { return ExactGelu(node.Input(0) + node.Input(1)); });

const Translated kFastGelu("com.microsoft.FastGelu", [](Node& node) {
  return TanhGelu(Biased(node.Input(0), node.Optional(1)));
});

const Translated kGemmFastGelu("com.microsoft.GemmFastGelu", [](Node& node) {
  return TanhGelu(Biased(MatMul(node.Input(0), node.Input(1)), node.Optional(2)));
});

const Translated kQuickGelu("com.microsoft.QuickGelu", [](Node& node) {
  const Value x = node.Input();
  const double alpha = node.Float("alpha", 1.702F);
  return alpha == 1 ? Call("silu", {x}) : x * Sigmoid(x * alpha);
});

const Translated kBiasSplitGelu("com.microsoft.BiasSplitGelu", [](Node& node) {
  const Values halves = Split(node.Input(0) + node.Input(1), 2, -1);
  return halves[0] * ExactGelu(halves[1]);
});

const Translated kBiasAdd("com.microsoft.BiasAdd",
                          [](Node& node) { return node.Input(0) + node.Input(1) + node.Input(2); });

// `transBatch` says that the first axis holds the rows, and comes before the batch.
const Translated kFusedMatMul("com.microsoft.FusedMatMul com.microsoft.TransposeMatMul",
                              [](Node& node) {
                                const auto operand = [&](int input, const char* batch_attribute) {
                                  const Value x = node.Input(input);
                                  if (!node.Bool(batch_attribute)) return x;
                                  Require(x.rank() >= 3, batch_attribute,
                                          " needs a rank of at least 3");
                                  Ints order(x.rank());
                                  std::iota(order.begin(), order.end(), 0);
                                  std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
                                  return Transpose(x, order);
                                };
                                const Value a = operand(0, "transBatchA");
                                const Value b = operand(1, "transBatchB");
                                const Value y = MatMul(a, b, node.Bool("transA") && a.rank() > 1,
                                                       node.Bool("transB") && b.rank() > 1);
                                const double alpha = node.Float("alpha", 1);
                                return alpha == 1 ? y : y * alpha;
                              });

// `parameters` are the attributes of the ONNX op of that name, or the bounds of a Clip.
Value Activated(Value x, const std::string& name, const std::vector<double>& parameters) {
  const auto parameter = [&](size_t index) {
    Require(index < parameters.size(), "its activation ", name, " lacks a parameter");
    return parameters[index];
  };
  if (name.empty()) return x;
  if (name == "Relu") return Relu(x);
  if (name == "Tanh") return Tanh(x);
  if (name == "Sigmoid") return Sigmoid(x);
  if (name == "Softplus") return Call("softplus", {x});
  if (name == "Softsign") return Call("softsign", {x});
  if (name == "HardSwish") return Call("hardswish", {x});
  if (name == "Clip") return Clip(x, parameter(0), parameter(1));
  if (name == "Elu") return Call("elu", {x}, {{"alpha", parameter(0)}});
  if (name == "LeakyRelu") return Call("leaky_relu", {x}, {{"slope", parameter(0)}});
  if (name == "ThresholdedRelu") return Where(x > parameter(0), x, 0);
  if (name == "Selu") return Call("selu", {x}, {{"alpha", parameter(0)}, {"scale", parameter(1)}});
  RequireSupport(name == "HardSigmoid", "the activation '", name, "'");
  return Call("hardsigmoid", {x}, {{"slope", parameter(0)}, {"offset", parameter(1)}});
}

// The result of the ONNX op whose inputs and attributes the node begins with.
Value Unfused(Node& node, const char* type) { return (*FindTranslation(type))(node).front(); }

const Translated kFusedGemm("com.microsoft.FusedGemm", [](Node& node) {
  std::vector<double> parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (node.Has(name)) parameters.push_back(node.Float(name, 0));
  }
  return Activated(Unfused(node, "Gemm"), node.Text("activation"), parameters);
});

const Translated kFusedConv("com.microsoft.FusedConv", [](Node& node) {
  return Activated(Biased(Unfused(node, "Conv"), node.Optional(3)), node.Text("activation"),
                   node.Floats("activation_params"));
});

}  // namespace
}  // namespace oarlock::onnx::importing
