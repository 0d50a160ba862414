// Recurrent cells: one time step of an LSTM, a GRU or a simple RNN. Python's layers and both
// importers are built from these functions.
//
//   rnn.Step([&] {
//     const LstmState previous = {rnn.Memory(first_hidden), rnn.Memory(first_cell)};
//     const LstmState next = LstmCell(rnn.StepInput(x), previous, {w_ih, w_hh, b_ih, b_hh});
//     rnn.UpdateMemory(previous.hidden, next.hidden);
//     rnn.UpdateMemory(previous.cell, next.cell);
//     rnn.StepOutput(next.hidden);
//   });
//
// Inputs are [..., input size] and states are [..., hidden size]. The default options are Paddle's.
// Each function writes the cell's arithmetic as separate ops. The composites "lstm_cell",
// "gru_cell" and "simple_rnn_cell" stand for the same ops.
#pragma once

#include <cstdint>
#include <functional>

#include "operators/ops.h"

namespace oarlock {

// Each member holds the rows of all gates, one gate after another. A bias may be left out.
struct CellWeights {
  Value input;             // [gates * hidden size, input size]
  Value hidden;            // [gates * hidden size, width of the hidden state]
  Value input_bias = {};   // [gates * hidden size]
  Value hidden_bias = {};  // [gates * hidden size]
};

// The order of the gates' rows in the weights.
enum class GateOrder : uint8_t {
  kPaddle,  // LSTM: input, forget, candidate, output. GRU: reset, update, candidate. As in PyTorch.
  kOnnx,    // LSTM: input, output, forget, candidate. GRU: update, reset, candidate.
};

using CellActivation = std::function<Value(In)>;

// `activation`, applied to its argument clipped to [-limit, limit].
CellActivation WithClippedInput(CellActivation activation, double limit);

struct SimpleRnnOptions {
  CellActivation activation = Tanh;
  // Adds the two biases to each other first, which a loop then does once for all steps. Otherwise
  // each is added to its own matmul. The two ways round differently.
  bool merge_biases = true;
};

// Returns the next hidden state.
Value SimpleRnnCell(In x, Value hidden, const CellWeights& weights,
                    const SimpleRnnOptions& options = {});

struct LstmState {
  Value hidden;
  Value cell;  // It may have a wider float type than the weights. The next state then has that.
};

struct LstmOptions {
  GateOrder order = GateOrder::kPaddle;
  CellActivation gate_activation = Sigmoid;
  CellActivation candidate_activation = Tanh;
  CellActivation cell_activation = Tanh;  // Applied to the next cell state, before the output gate.
  // [3 * hidden size]: the weights by which the gates see the cell state. They lie in the gates'
  // order, without the candidate.
  Value peepholes = {};
  // [hidden size, width]: maps the hidden state to another width.
  Value projection = {};
  // The forget gate is 1 minus the input gate, and its own rows have no effect.
  bool couple_gates = false;
  bool merge_biases = true;  // As for a simple RNN.
};

LstmState LstmCell(In x, const LstmState& previous, const CellWeights& weights,
                   const LstmOptions& options = {});

// The part of that cell after its matmuls. `sums` has all gates side by side, with their biases.
LstmState LstmFromGates(Value sums, const LstmState& previous, const LstmOptions& options = {});

struct GruOptions {
  GateOrder order = GateOrder::kPaddle;
  CellActivation gate_activation = Sigmoid;
  CellActivation candidate_activation = Tanh;
  // The reset gate scales the result of the candidate's hidden matmul. Otherwise it scales the
  // hidden state that goes into that matmul.
  bool reset_after_matmul = true;
};

// Returns the next hidden state.
Value GruCell(In x, Value hidden, const CellWeights& weights, const GruOptions& options = {});

}  // namespace oarlock
