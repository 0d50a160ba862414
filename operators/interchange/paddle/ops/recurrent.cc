// The op behind nn.LSTM, nn.GRU and nn.SimpleRNN, and the decoding of their tags.
#include "operators/control_flow/static_rnn.h"
#include "operators/interchange/paddle/arguments.h"
#include "operators/nn/cells.h"

namespace oarlock::paddle {
namespace {

// One time step. Paddle's kernel adds each bias to its own matmul.
Values NextStates(const std::string& mode, Value x, const Values& states,
                  const CellWeights& weights) {
  if (mode == "LSTM") {
    const auto [hidden, cell] =
        LstmCell(x, {states[0], states[1]}, weights, {.merge_biases = false});
    return {hidden, cell};
  }
  if (mode == "GRU") return {GruCell(x, states[0], weights)};
  Require(mode == "RNN_TANH" || mode == "RNN_RELU", "there is no mode '", mode, "'");
  return {SimpleRnnCell(x, states[0], weights,
                        {.activation = mode == "RNN_TANH" ? Tanh : Relu, .merge_biases = false})};
}

// The weights are two matrices for each layer and direction, and then two biases for each.
Value RecurrentLayers(Arguments& op) {
  const std::string mode = op.Text("mode");
  const int directions = op.Bool("is_bidirec") ? 2 : 1;
  const Values weights = op.List("WeightList");
  const Values first_states = op.List("PreState");
  const int64_t cells = std::ssize(weights) / 4;
  Require(std::ssize(weights) == 4 * op.Int("num_layers", 1) * directions &&
              first_states.size() == (mode == "LSTM" ? 2 : 1),
          "its weights and states do not match its layers");

  Value x = op.Input("Input");
  std::vector<Values> last_states(first_states.size());
  Values outputs;
  for (int64_t cell = 0; cell < cells; ++cell) {
    const CellWeights own = {.input = weights[2 * cell],
                             .hidden = weights[2 * cell + 1],
                             .input_bias = weights[2 * (cells + cell)],
                             .hidden_bias = weights[2 * (cells + cell) + 1]};
    Values states;
    for (const Value first : first_states)
      states.push_back(Call("select", {first}, {{"index", cell}}));
    StaticRnn rnn(op.program(), {.reverse = cell % directions == 1,
                                 .sequence_length = op.Optional("SequenceLength")});
    rnn.Step([&] {
      const Value row = rnn.StepInput(x);
      for (Value& state : states) state = rnn.Memory(state);
      const Values next = NextStates(mode, row, states, own);
      for (size_t i = 0; i < states.size(); ++i) rnn.UpdateMemory(states[i], next[i]);
      rnn.StepOutput(next[0]);
    });
    for (size_t i = 0; i < states.size(); ++i) last_states[i].push_back(rnn.Final(states[i]));
    outputs.push_back(rnn.outputs()[0]);
    if (std::ssize(outputs) < directions) continue;
    x = directions == 1 ? outputs[0] : Concat(outputs, 2);
    outputs.clear();
  }
  Values stacked;
  for (const Values& last : last_states) stacked.push_back(Stack(last, 0));
  op.Set("State", stacked);
  return x;
}

const Translated kRnn("rnn", "Input PreState WeightList SequenceLength", "Out DropoutState State",
                      RecurrentLayers);

const Translated kViterbi("viterbi_decode", "Input Transition Length", "Scores Path",
                          [](Arguments& op) {
                            const Values best = CallMany(
                                "viterbi_decode",
                                {op.Input("Input"), op.Input("Transition"), op.Input("Length")},
                                {{"include_bos_eos_tag", op.Bool("include_bos_eos_tag", true)}});
                            op.Set("Path", {best[1]});
                            return best[0];
                          });

}  // namespace
}  // namespace oarlock::paddle
