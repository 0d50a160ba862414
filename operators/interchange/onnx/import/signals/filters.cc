// Windows for a Fourier transform, and the mel filter bank. They are computed in float64.
#include <numbers>

#include "operators/interchange/onnx/import/node.h"

namespace oarlock::onnx::importing {
namespace {

Value InFloat64(Node& node, int input) {
  return Cast(Reshape(node.Folded(node.Input(input)), {}), DType::kFloat64);
}

Value InOutputType(Node& node, Value y) {
  return Cast(y, node.Type("output_datatype", DType::kFloat32));
}

Value WindowAngles(Node& node) {
  const Value size = InFloat64(node, 0);
  const Value period = node.Bool("periodic", true) ? size : size - 1;
  const Size count(node.Folded(node.Input()));
  return Iota(size, count, DType::kFloat64) * (2 * std::numbers::pi) / period;
}

const Translated kHannWindow("HannWindow", [](Node& node) {
  return InOutputType(node, 0.5 - 0.5 * Cos(WindowAngles(node)));
});

const Translated kHammingWindow("HammingWindow", [](Node& node) {
  const bool is_fixed = node.opset() < 29;
  const double alpha = is_fixed ? 25.0 / 46 : node.Float("alpha", 0.54);
  const double beta = is_fixed ? 21.0 / 46 : node.Float("beta", 0.46);
  return InOutputType(node, alpha - beta * Cos(WindowAngles(node)));
});

const Translated kBlackmanWindow("BlackmanWindow", [](Node& node) {
  const Value angles = WindowAngles(node);
  return InOutputType(node, 0.42 - 0.5 * Cos(angles) + 0.08 * Cos(2 * angles));
});

// Each band is a triangle over three edges, which are whole bins. The mel scale is a multiple of
// log(1 + hertz / 700), and even steps do not depend on that multiple.
const Translated kMelWeightMatrix("MelWeightMatrix", [](Node& node) {
  constexpr double kBreakHertz = 700;
  const Size bands(node.Folded(node.Input(0)));
  const Value low = Call("log1p", {InFloat64(node, 3) / kBreakHertz});
  const Value high = Call("log1p", {InFloat64(node, 4) / kBreakHertz});
  const Value step = (high - low) / (InFloat64(node, 0) + 2);
  const Value mels = Iota(low, bands.Plus(2), DType::kFloat64) * step + low;
  const Value hertz = Call("expm1", {mels}) * kBreakHertz;
  const Value edges = Call("floor", {(InFloat64(node, 1) + 1) * hertz / InFloat64(node, 2)});
  const auto edge = [&](int which) { return Slice(edges, 0, which, bands.Plus(which)); };

  const Size count = Size(node.Folded(node.Input(1))).Over(2).Plus(1);
  const Value bins = Unsqueeze(Iota(low, count, DType::kFloat64), {1});
  const Value distance = bins - edge(1);
  const Value reach = Where(distance < 0, edge(1) - edge(0), edge(2) - edge(1));
  return InOutputType(node, Maximum(1 - Abs(distance) / Maximum(reach, 1), 0));
});

}  // namespace
}  // namespace oarlock::onnx::importing
