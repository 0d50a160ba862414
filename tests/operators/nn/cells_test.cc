// The cells as a C++ user calls them. With a hidden size of 1, each has a short scalar formula.
#include "operators/nn/cells.h"

#include <algorithm>
#include <cmath>

#include "framework/program/evaluate.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

class Cells : public testing::Test {
 protected:
  static constexpr double kX = 0.7;
  static constexpr double kHidden = -0.4;
  static constexpr double kCell = 1.3;

  static double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
  static double Number(Value x) { return x.info().known.At<double>(0); }

  Value Row(double x) { return builder_.Constant(Tensor::Of<double>({1, 1}, {x})); }

  CellWeights Weights(int64_t gates) {
    const auto draw = [&](Shape shape) {
      return builder_.Constant(random_.Floats(std::move(shape), DType::kFloat64));
    };
    return {draw({gates, 1}), draw({gates, 1}), draw({gates}), draw({gates})};
  }

  static double Linear(double x, Value weights, Value bias, int gate) {
    return x * weights.info().known.At<double>(gate) +
           (bias ? bias.info().known.At<double>(gate) : 0);
  }
  static double FromInput(const CellWeights& weights, int gate) {
    return Linear(kX, weights.input, weights.input_bias, gate);
  }
  static double Gate(const CellWeights& weights, int gate, double hidden = kHidden) {
    return FromInput(weights, gate) + Linear(hidden, weights.hidden, weights.hidden_bias, gate);
  }

  FoldingBuilder builder_;
  Random random_{0};
};

TEST_F(Cells, ASimpleCellTakesAnyActivationAndMayLackABias) {
  CellWeights weights = Weights(1);
  weights.input_bias = {};
  EXPECT_NEAR(Number(SimpleRnnCell(Row(kX), Row(kHidden), weights, {.activation = Exp})),
              std::exp(Gate(weights, 0)), 1e-14);
}

TEST_F(Cells, AnLstmHasPeepholesInEitherGateOrder) {
  const CellWeights weights = Weights(4);
  const Value peepholes = builder_.Constant(Tensor::Of<double>({3}, {0.2, -0.5, 0.9}));
  for (const GateOrder order : {GateOrder::kPaddle, GateOrder::kOnnx}) {
    const bool onnx = order == GateOrder::kOnnx;
    const double input = Logistic(Gate(weights, 0) + 0.2 * kCell);
    const double forget = Logistic(Gate(weights, onnx ? 2 : 1) + (onnx ? 0.9 : -0.5) * kCell);
    const double cell = forget * kCell + input * std::tanh(Gate(weights, onnx ? 3 : 2));
    const double output = Logistic(Gate(weights, onnx ? 1 : 3) + (onnx ? -0.5 : 0.9) * cell);
    const LstmState next = LstmCell(Row(kX), {Row(kHidden), Row(kCell)}, weights,
                                    {.order = order, .peepholes = peepholes});
    EXPECT_NEAR(Number(next.cell), cell, 1e-14);
    EXPECT_NEAR(Number(next.hidden), output * std::tanh(cell), 1e-14);
  }
}

TEST_F(Cells, AnLstmCouplesAndClipsItsGates) {
  constexpr double kLimit = 0.01;
  const CellWeights weights = Weights(4);
  const double input = Logistic(std::clamp(Gate(weights, 0), -kLimit, kLimit));
  const LstmState next =
      LstmCell(Row(kX), {Row(kHidden), Row(kCell)}, weights,
               {.gate_activation = WithClippedInput(Sigmoid, kLimit), .couple_gates = true});
  EXPECT_NEAR(Number(next.cell), (1 - input) * kCell + input * std::tanh(Gate(weights, 2)), 1e-14);
}

TEST_F(Cells, AGruResetsBeforeOrAfterItsMatMulInEitherGateOrder) {
  const CellWeights weights = Weights(3);
  for (const GateOrder order : {GateOrder::kPaddle, GateOrder::kOnnx}) {
    const double reset = Logistic(Gate(weights, order == GateOrder::kOnnx ? 1 : 0));
    const double update = Logistic(Gate(weights, order == GateOrder::kOnnx ? 0 : 1));
    const double from_hidden = Gate(weights, 2) - FromInput(weights, 2);
    for (const bool after : {false, true}) {
      const double candidate = std::tanh(after ? FromInput(weights, 2) + reset * from_hidden
                                               : Gate(weights, 2, reset * kHidden));
      const Value next =
          GruCell(Row(kX), Row(kHidden), weights, {.order = order, .reset_after_matmul = after});
      EXPECT_NEAR(Number(next), update * kHidden + (1 - update) * candidate, 1e-14);
    }
  }
}

TEST_F(Cells, AnErrorNamesTheCallersLine) {
  Program program;
  const Value x = program.Data("x", {2, 3});
  const CellWeights weights = {program.Data("w", {6, 3}), program.Data("u", {6, 7})};
  const Value hidden = program.Data("hidden", {2, 2});
  const std::string message = ErrorOf([&] { GruCell(x, hidden, weights); }).what();
  EXPECT_TRUE(message.ends_with(Str("cells_test.cc:", __LINE__ - 1))) << message;
  EXPECT_EQ(ErrorOf([&] { LstmCell(x, {hidden, {}}, weights); }).kind(), ErrorKind::kValue);
}

}  // namespace
}  // namespace oarlock
