// The number and the order of the ops that a cell writes affect its results. Random numbers are
// keyed by op ids, so a different number of ops changes every later dropout mask, and the terms of
// a gradient are added in the reverse order of the ops. For that reason no expression here writes
// two ops whose order of evaluation C++ leaves unspecified.
#include "operators/nn/cells.h"

#include <string>
#include <utility>

#include "framework/registry.h"

namespace oarlock {
namespace {

Value CellLinear(Value x, Value weights, Value bias) {
  const Value y = MatMul(x, weights, false, true);
  return bias ? y + bias : y;
}

// All gates side by side, before their activations.
Value SummedGates(Value x, Value hidden, const CellWeights& weights, bool merge_biases) {
  const bool merges = merge_biases && weights.input_bias && weights.hidden_bias;
  Value from_input = CellLinear(x, weights.input, merges ? Value() : weights.input_bias);
  if (merges) from_input = from_input + (weights.input_bias + weights.hidden_bias);
  return from_input + CellLinear(hidden, weights.hidden, merges ? Value() : weights.hidden_bias);
}

struct LstmGatePositions {
  int input;
  int forget;
  int output;
  int candidate;

  // A gate's position among the peepholes, which have no rows for the candidate.
  int Peephole(int gate) const { return gate < candidate ? gate : gate - 1; }
};

constexpr LstmGatePositions kPaddleLstm = {.input = 0, .forget = 1, .output = 3, .candidate = 2};
constexpr LstmGatePositions kOnnxLstm = {.input = 0, .forget = 2, .output = 1, .candidate = 3};

struct GruGatePositions {
  int reset;
  int update;
  int candidate = 2;
};

constexpr GruGatePositions kPaddleGru = {.reset = 0, .update = 1};
constexpr GruGatePositions kOnnxGru = {.reset = 1, .update = 0};

struct GruGates {
  Value update;
  Value candidate;
};

// One matmul of the hidden state serves all three gates.
GruGates ResetAfterMatMul(const Values& from_input, Value hidden, const CellWeights& weights,
                          const GruOptions& options, const GruGatePositions& at) {
  const Values from_hidden = Split(CellLinear(hidden, weights.hidden, weights.hidden_bias), 3, -1);
  const Value reset = options.gate_activation(from_input[at.reset] + from_hidden[at.reset]);
  const Value update = options.gate_activation(from_input[at.update] + from_hidden[at.update]);
  return {update, options.candidate_activation(reset * from_hidden[at.candidate] +
                                               from_input[at.candidate])};
}

// The candidate's matmul needs the reset gate, so each gate has a matmul of its own.
GruGates ResetBeforeMatMul(const Values& from_input, Value hidden, const CellWeights& weights,
                           const GruOptions& options, const GruGatePositions& at) {
  const auto summed = [&](int gate, Value state) {
    const Value bias = weights.hidden_bias ? Split(weights.hidden_bias, 3, 0)[gate] : Value();
    return from_input[gate] + CellLinear(state, Split(weights.hidden, 3, 0)[gate], bias);
  };
  const Value update = options.gate_activation(summed(at.update, hidden));
  const Value reset = options.gate_activation(summed(at.reset, hidden));
  return {update, options.candidate_activation(summed(at.candidate, reset * hidden))};
}

}  // namespace

CellActivation WithClippedInput(CellActivation activation, double limit) {
  return [activation = std::move(activation), limit](In x) {
    return activation(Clip(x, -limit, limit));
  };
}

Value SimpleRnnCell(In x, Value hidden, const CellWeights& weights,
                    const SimpleRnnOptions& options) {
  return options.activation(SummedGates(x, hidden, weights, options.merge_biases));
}

LstmState LstmCell(In x, const LstmState& previous, const CellWeights& weights,
                   const LstmOptions& options) {
  Require(static_cast<bool>(previous.cell), "lstm_cell: the cell state is missing");
  return LstmFromGates(SummedGates(x, previous.hidden, weights, options.merge_biases), previous,
                       options);
}

LstmState LstmFromGates(Value sums, const LstmState& previous, const LstmOptions& options) {
  const LstmGatePositions at = options.order == GateOrder::kOnnx ? kOnnxLstm : kPaddleLstm;
  const Values gates = Split(sums, 4, -1);
  const auto with_peephole = [&](int gate, Value cell) {
    if (!options.peepholes) return gates[gate];
    return gates[gate] + Split(options.peepholes, 3, 0)[at.Peephole(gate)] * cell;
  };
  const auto as_state = [&](Value y) { return Cast(y, previous.cell.dtype()); };

  const Value input_sum = with_peephole(at.input, previous.cell);
  Value input_gate = options.couple_gates ? options.gate_activation(input_sum) : Value();
  const Value forget_gate = options.couple_gates
                                ? 1 - input_gate
                                : options.gate_activation(with_peephole(at.forget, previous.cell));
  const Value kept = as_state(forget_gate) * previous.cell;
  if (!input_gate) input_gate = options.gate_activation(input_sum);
  const Value candidate = options.candidate_activation(gates[at.candidate]);
  const Value cell = kept + as_state(input_gate * candidate);

  // Only a peephole makes the output gate depend on the new cell state.
  Value output_gate = options.peepholes ? Value() : options.gate_activation(gates[at.output]);
  const Value activated = options.cell_activation(cell);
  if (!output_gate) output_gate = options.gate_activation(with_peephole(at.output, cell));
  const Value hidden = as_state(output_gate) * activated;
  return {options.projection ? MatMul(hidden, options.projection) : hidden, cell};
}

Value GruCell(In x, Value hidden, const CellWeights& weights, const GruOptions& options) {
  const GruGatePositions at = options.order == GateOrder::kOnnx ? kOnnxGru : kPaddleGru;
  const Values from_input = Split(CellLinear(x, weights.input, weights.input_bias), 3, -1);
  const auto gates_of = options.reset_after_matmul ? ResetAfterMatMul : ResetBeforeMatMul;
  const auto [update, candidate] = gates_of(from_input, hidden, weights, options, at);
  return (hidden - candidate) * update + candidate;
}

namespace {

// The composites take the input, the states, and then the four members of CellWeights.
CellWeights CellWeightsFrom(Inputs in, int first) {
  return {in[first], in[first + 1], in[first + 2], in[first + 3]};
}

CellActivation CellActivationNamed(const std::string& name) {
  if (name == "tanh") return Tanh;
  if (name == "relu") return Relu;
  Require(name == "identity", "the activation must be 'tanh', 'relu' or 'identity', not '", name,
          "'");
  return [](Value x) { return x; };
}

Value LowerSimpleRnnCell(Inputs in, const Attrs& attrs) {
  return SimpleRnnCell(in[0], in[1], CellWeightsFrom(in, 2),
                       {.activation = CellActivationNamed(attrs.String("activation"))});
}

const Registered kSimpleRnnCell = Composite("simple_rnn_cell", LowerSimpleRnnCell)
                                      .Arity(6)
                                      .Attr("activation", "tanh")
                                      .Traits(kBounded);

// An eighth input is the projection. The outputs are the hidden state and the cell state.
Values LowerLstmCell(Inputs in, const Attrs&) {
  const auto [hidden, cell] = LstmCell(in[0], {in[1], in[2]}, CellWeightsFrom(in, 3),
                                       {.projection = in.size() == 8 ? in[7] : Value()});
  return {hidden, cell};
}

const Registered kLstmCell = Composite("lstm_cell", LowerLstmCell).Arity(7, 8).Traits(kBounded);

Value LowerGruCell(Inputs in, const Attrs&) {
  return GruCell(in[0], in[1], CellWeightsFrom(in, 2));
}

const Registered kGruCell = Composite("gru_cell", LowerGruCell).Arity(6).Traits(kBounded);

}  // namespace
}  // namespace oarlock
