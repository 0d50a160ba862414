// RNN, GRU and LSTM, as a StaticRNN for each direction.
#include <algorithm>
#include <cctype>

#include "operators/control_flow/static_rnn.h"
#include "operators/interchange/onnx/import/node.h"
#include "operators/interchange/onnx/import/quantized/operands.h"
#include "operators/nn/cells.h"

namespace oarlock::onnx::importing {
namespace {

// Hands out the numbers of a list in order, and then the defaults.
struct ActivationParameters {
  std::vector<double> given;
  size_t used = 0;

  double Next(double otherwise) { return used < given.size() ? given[used++] : otherwise; }
};

// `name` is in lower case. Each activation takes only the numbers that it has a use for.
CellActivation ActivationNamed(const std::string& name, ActivationParameters& alphas,
                               ActivationParameters& betas) {
  const auto ours = [](const std::string& op, const Attrs& attrs = {}) -> CellActivation {
    return [=](Value x) { return Call(op, {x}, attrs); };
  };
  if (name == "sigmoid" || name == "tanh" || name == "relu" || name == "softsign" ||
      name == "softplus")
    return ours(name);
  if (name == "leakyrelu") return ours("leaky_relu", {{"slope", alphas.Next(0.01)}});
  if (name == "elu") return ours("elu", {{"alpha", alphas.Next(1)}});
  if (name == "hardsigmoid")
    return ours("hardsigmoid", {{"slope", alphas.Next(0.2)}, {"offset", betas.Next(0.5)}});
  const double alpha = alphas.Next(1);
  if (name == "thresholdedrelu") return ours("thresholded_relu", {{"threshold", alpha}});
  if (name == "affine") return [alpha, beta = betas.Next(0)](Value x) { return x * alpha + beta; };
  RequireSupport(name == "scaledtanh", "the activation '", name, "'");
  return [alpha, beta = betas.Next(1)](Value x) { return Tanh(x * beta) * alpha; };
}

// The activations of the first direction, and then those of the second.
std::vector<CellActivation> ActivationsOf(Node& node, const std::vector<std::string>& defaults,
                                          int directions) {
  const std::vector<std::string> given = node.Texts("activations");
  const size_t count = directions * defaults.size();
  Require(given.empty() || given.size() >= count, "it has too few activations");
  ActivationParameters alphas = {node.Floats("activation_alpha")};
  ActivationParameters betas = {node.Floats("activation_beta")};
  std::vector<CellActivation> activations;
  for (size_t i = 0; i < count; ++i) {
    std::string name = given.empty() ? defaults[i % defaults.size()] : given[i];
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    activations.push_back(ActivationNamed(name, alphas, betas));
  }
  return activations;
}

// What the node gives one direction. The biases and the peepholes may be absent.
struct Direction {
  CellWeights weights;
  Value peepholes;
  std::span<const CellActivation> activations;
  double clip;
  int index;
  Quantized hidden_codes = {};

  CellActivation Clipped(int which) const {
    return clip > 0 ? WithClippedInput(activations[which], clip) : activations[which];
  }
};

// As in ONNX Runtime, the cell state is not clipped.
LstmOptions LstmOptionsOf(Node& node, const Direction& own) {
  return {.order = GateOrder::kOnnx,
          .gate_activation = own.Clipped(0),
          .candidate_activation = own.Clipped(1),
          .cell_activation = own.activations[2],
          .peepholes = own.peepholes,
          .couple_gates = node.Bool("input_forget"),
          .merge_biases = false};
}

Values LstmStep(Node& node, const Direction& own, Value x, const Values& states) {
  const auto [hidden, cell] =
      LstmCell(x, {states[0], states[1]}, own.weights, LstmOptionsOf(node, own));
  return {hidden, cell};
}

Values GruStep(Node& node, const Direction& own, Value x, const Values& states) {
  return {GruCell(x, states[0], own.weights,
                  {.order = GateOrder::kOnnx,
                   .gate_activation = own.Clipped(0),
                   .candidate_activation = own.Clipped(1),
                   .reset_after_matmul = node.Bool("linear_before_reset")})};
}

Values SimpleStep(Node&, const Direction& own, Value x, const Values& states) {
  return {SimpleRnnCell(x, states[0], own.weights,
                        {.activation = own.Clipped(0), .merge_biases = false})};
}

Value OfDirection(Value x, int direction) {
  return x ? Call("select", {x}, {{"index", direction}}) : x;
}

Direction ReadDirection(Node& node, int direction, std::span<const CellActivation> activations) {
  const Values biases =
      node.Optional(3) ? Split(OfDirection(node.Input(3), direction), 2, 0) : Values(2);
  return {{OfDirection(node.Input(1), direction), OfDirection(node.Input(2), direction), biases[0],
           biases[1]},
          OfDirection(node.Optional(7), direction),
          activations,
          node.Float("clip", 0),
          direction};
}

// DynamicQuantizeLSTM's matrices are codes, with the gates along their columns. It quantises the
// whole sequence by one range, and each step's hidden state by its own.
bool HasCodes(const Node& node) { return node.type() == "DynamicQuantizeLSTM"; }

// `scale` is the input with the matrix's scales, which its zero points follow.
Quantized CodesOf(Node& node, const Direction& own, Value matrix, int scale) {
  return {matrix, OfDirection(ScaleInput(node, scale), own.index),
          OfDirection(node.Input(scale + 1), own.index)};
}

Value InputGates(Node& node, const Direction& own, Value x) {
  const CellWeights& weights = own.weights;
  const Value gates = DynamicMatMul(x, CodesOf(node, own, weights.input, 8));
  return weights.input_bias ? gates + (weights.input_bias + weights.hidden_bias) : gates;
}

Values QuantizedLstmStep(Node& node, const Direction& own, Value gates, const Values& states) {
  const Value sums = gates + DynamicMatMul(states[0], own.hidden_codes);
  const auto [hidden, cell] = LstmFromGates(sums, {states[0], states[1]}, LstmOptionsOf(node, own));
  return {hidden, cell};
}

// A row of length 0 ends with zeros, as in ONNX Runtime, and not with its first state.
Value LastState(Node& node, int which, Value state) {
  if (!node.Optional(4) || !node.Optional(5 + which)) return state;
  return Where(Unsqueeze(node.Input(4), {1}) > 0, state, 0);
}

Translated Recurrent(const char* type, int state_count, const std::vector<std::string>& defaults,
                     decltype(&SimpleStep) step) {
  return {
      type, [=](Node& node) {
        node.Ignore("hidden_size");
        node.Ignore("output_sequence");
        const std::string way = node.Choice("direction", {"forward", "reverse", "bidirectional"});
        const bool batch_first = node.Bool("layout");
        const auto in_layout = [&](Value x) {
          return x && batch_first ? Transpose(x, {1, 0, 2}) : x;
        };
        const Value x = in_layout(node.Input());
        Require(x.rank() == 3 && node.Input(2).rank() == 3,
                "it takes sequences and weights of rank 3");

        std::vector<Values> results(1 + state_count);
        const int directions = way == "bidirectional" ? 2 : 1;
        const std::vector<CellActivation> activations = ActivationsOf(node, defaults, directions);
        for (int direction = 0; direction < directions; ++direction) {
          Direction own = ReadDirection(
              node, direction, std::span(activations).subspan(direction * defaults.size()));
          if (HasCodes(node)) own.hidden_codes = CodesOf(node, own, own.weights.hidden, 10);
          const Value sequence = HasCodes(node) ? InputGates(node, own, x) : x;
          const Size width = SizeOf(own.weights.hidden, HasCodes(node) ? 0 : 1);
          Values states;
          for (int i = 0; i < state_count; ++i) {
            const Value first = OfDirection(in_layout(node.Optional(5 + i)), direction);
            states.push_back(first ? first : Full(x, {SizeOf(x, 1), width}, 0));
          }
          StaticRnn rnn(node.program(), {.reverse = direction == 1 || way == "reverse",
                                         .sequence_length = node.Optional(4)});
          rnn.Step([&] {
            const Value row = rnn.StepInput(sequence);
            for (Value& state : states) state = rnn.Memory(state);
            const Values next = step(node, own, row, states);
            for (int i = 0; i < state_count; ++i) rnn.UpdateMemory(states[i], next[i]);
            rnn.StepOutput(next[0]);
          });
          results[0].push_back(rnn.outputs()[0]);
          for (int i = 0; i < state_count; ++i)
            results[1 + i].push_back(LastState(node, i, rnn.Final(states[i])));
        }
        // Exporters transpose the result so that the directions lie side by side. Stacking
        // them in that order makes their transpose cancel this one.
        Values outputs = {
            Transpose(Stack(results[0], 2), batch_first ? Ints{1, 0, 2, 3} : Ints{0, 2, 1, 3})};
        for (int i = 0; i < state_count; ++i)
          outputs.push_back(in_layout(Stack(results[1 + i], 0)));
        return outputs;
      }};
}

const Translated kLstm = Recurrent("LSTM", 2, {"sigmoid", "tanh", "tanh"}, LstmStep);
const Translated kQuantizedLstm = Recurrent("com.microsoft.DynamicQuantizeLSTM", 2,
                                            {"sigmoid", "tanh", "tanh"}, QuantizedLstmStep);
const Translated kGru = Recurrent("GRU", 1, {"sigmoid", "tanh"}, GruStep);
const Translated kRnn = Recurrent("RNN", 1, {"tanh"}, SimpleStep);

}  // namespace
}  // namespace oarlock::onnx::importing
