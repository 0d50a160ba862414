// The op behind nn.LSTM, nn.GRU and nn.SimpleRNN.
#include "executor/convert/paddle/arguments.h"
#include "operators/control_flow/static_rnn.h"

namespace oarlock::paddle {
namespace {

// From the input's and the state's shares of the gates to the next states.
Values NextStates(const std::string& mode, Value from_input, Value from_state,
                  const Values& states) {
  if (mode == "LSTM") {
    const Values gates = Split(from_input + from_state, 4, 1);
    const Value cell = Sigmoid(gates[1]) * states[1] + Sigmoid(gates[0]) * Tanh(gates[2]);
    return {Sigmoid(gates[3]) * Tanh(cell), cell};
  }
  if (mode == "GRU") {
    const Values x = Split(from_input, 3, 1);
    const Values h = Split(from_state, 3, 1);
    const Value candidate = Tanh(x[2] + Sigmoid(x[0] + h[0]) * h[2]);
    return {(states[0] - candidate) * Sigmoid(x[1] + h[1]) + candidate};
  }
  Require(mode == "RNN_TANH" || mode == "RNN_RELU", "there is no mode '", mode, "'");
  return {mode == "RNN_TANH" ? Tanh(from_input + from_state) : Relu(from_input + from_state)};
}

// The weights are two matrices for each layer and direction, and then two biases for each.
Value Recur(Arguments& op) {
  const std::string mode = op.Text("mode");
  const int directions = op.Bool("is_bidirec") ? 2 : 1;
  const Values weights = op.List("WeightList");
  const Values firsts = op.List("PreState");
  const int64_t cells = std::ssize(weights) / 4;
  Require(std::ssize(weights) == 4 * op.Int("num_layers", 1) * directions &&
              firsts.size() == (mode == "LSTM" ? 2 : 1),
          "its weights and states do not match its layers");

  Value x = op.Input("Input");
  std::vector<Values> lasts(firsts.size());
  Values outputs;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const auto dense = [&](Value input, int side) {
      return MatMul(input, weights[2 * cell + side], false, true) +
             weights[2 * (cells + cell) + side];
    };
    Values states;
    for (const Value first : firsts) states.push_back(Call("select", {first}, {{"index", cell}}));
    StaticRnn rnn(op.program(), {.reverse = cell % directions == 1,
                                 .sequence_length = op.Optional("SequenceLength")});
    rnn.Step([&] {
      const Value from_input = dense(rnn.StepInput(x), 0);
      for (Value& state : states) state = rnn.Memory(state);
      const Values next = NextStates(mode, from_input, dense(states[0], 1), states);
      for (size_t i = 0; i < states.size(); ++i) rnn.UpdateMemory(states[i], next[i]);
      rnn.StepOutput(next[0]);
    });
    for (size_t i = 0; i < states.size(); ++i) lasts[i].push_back(rnn.Final(states[i]));
    outputs.push_back(rnn.outputs()[0]);
    if (std::ssize(outputs) < directions) continue;
    x = directions == 1 ? outputs[0] : Concat(outputs, 2);
    outputs.clear();
  }
  Values stacked;
  for (const Values& last : lasts) stacked.push_back(Stack(last, 0));
  op.Set("State", stacked);
  return x;
}

const Translated kRnn("rnn", "Input PreState WeightList SequenceLength", "Out DropoutState State",
                      Recur);

}  // namespace
}  // namespace oarlock::paddle
