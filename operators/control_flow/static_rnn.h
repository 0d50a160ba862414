// Builds a `recurrent` op. Sequences are time-major.
//
//   StaticRnn rnn(program);
//   rnn.Step([&] {
//     Value previous = rnn.Memory(first);
//     Value hidden = Tanh(rnn.StepInput(x) + MatMul(previous, w));
//     rnn.UpdateMemory(previous, hidden);
//     rnn.StepOutput(hidden);
//   });
//   Value hiddens = rnn.outputs()[0];
#pragma once

#include <functional>
#include <optional>
#include <unordered_map>
#include <vector>

#include "framework/program.h"
#include "operators/ops.h"

namespace oarlock {

struct RnnOptions {
  // Runs from the last time to the first. Outputs stay in the order of the inputs.
  bool reverse = false;
  // Needed where there is no step input.
  std::optional<Size> steps = {};
  // A length for each batch row. Past its length, a row's memories stay unchanged and its outputs
  // are zero. Memories and step outputs must then have the batch as their first axis. An input
  // sequence need not have a batch axis, but if it has one, that must be its second axis.
  Value sequence_length = {};
};

class StaticRnn {
 public:
  explicit StaticRnn(Program& program, RnnOptions options = {});

  // Ops that `body` builds make up the step block. If it throws, the program gains no loop.
  void Step(const std::function<void()>& body);
  // Step in separate calls, for a caller that cannot pass a function.
  void Open();
  void Close();
  void Abandon();

  // Inside the step.
  Value StepInput(In sequence);
  // Returns the previous state.
  Value Memory(In first);
  // A memory whose first state is filled with `fill`. Size `batch_axis` of `shape` is taken from
  // axis `reference_axis` of `reference`, or of its sequence if `reference` is a step input.
  Value Memory(Shape shape, In reference, double fill = 0, int batch_axis = 0,
               int reference_axis = 1);
  void UpdateMemory(In memory, In next);
  void StepOutput(In value);

  // After the step: each step output stacked over time, and a memory's state after the last step.
  const Values& outputs() const;
  Value Final(Value memory) const;

 private:
  struct State {
    Var* first;
    Var* previous;
    Var* next = nullptr;
    Var* last = nullptr;
    Value held = {};  // With lengths: a copy of `previous`, which the step may overwrite.
  };
  enum class Phase : uint8_t { kNew, kOpen, kClosed, kAbandoned };

  void RequirePhase(Phase phase, const char* what) const;
  size_t IndexOf(Value memory) const;
  // Calls `build` with the cursor in the enclosing block, so that its ops come before the loop.
  Value Outside(const std::function<Value()>& build);
  Value Hoist(Var& var, size_t ops);
  Value AddSequence(Value sequence);
  Value WithoutPadding(Value sequence, bool by_row);
  bool ReplacePadding();
  void MarkMaybeNonFinite();
  void CountSteps(const Size& steps);
  Value Hold(Value active, Value next, const Term& otherwise);
  void CarryOuterWrites();

  Program& program_;
  RnnOptions options_;
  Phase phase_ = Phase::kNew;
  Block* block_ = nullptr;
  size_t first_var_ = 0;  // The index in Program::vars() of the first variable made since Open.
  Value steps_;
  Value active_;  // bool[time, batch], if there are lengths.
  std::vector<State> states_;
  std::vector<Var*> sequences_;
  std::vector<Var*> rows_;
  Values step_outputs_;
  Values outputs_;
  std::unordered_map<const Op*, Values> hoisted_;
};

}  // namespace oarlock
