#include "operators/control_flow/static_rnn.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "framework/passes/masks.h"
#include "framework/program/handles.h"
#include "framework/program/loop.h"
#include "framework/registry.h"
#include "operators/control_flow/batch_axis.h"
#include "operators/control_flow/blocks.h"

namespace oarlock {
namespace {

// `mask` with axes of size 1 added at the end, up to this rank.
Value PadRank(Value mask, int rank) {
  Ints axes;
  for (int axis = mask.rank(); axis < rank; ++axis) axes.push_back(axis);
  return axes.empty() ? mask : Unsqueeze(mask, axes);
}

// Takes (mask, x), and reshapes the mask to broadcast over the rows of x. It checks the batch size,
// since a single length would otherwise broadcast over the whole batch.
Value ActiveRows(Inputs in, const Attrs&) {
  Require(in[0].rank() == 1 && in[1].rank() > 0 && Compatible(in[0].shape()[0], in[1].shape()[0]),
          "sequence_length must have one length for each row of the batch");
  return PadRank(in[0], in[1].rank());
}

const Registered kActiveRows = Composite("active_rows", ActiveRows).Arity(2);

// Runs a check, and reports its failure with the user's line.
template <class Check>
auto Checked(Program& program, const char* what, const Check& check) {
  try {
    return check();
  } catch (const Error& reason) {
    Fail(reason.kind(), "StaticRNN.", what, ": ", reason.what(), ".\n  built at ",
         program.cursor().source);
  }
}

}  // namespace

StaticRnn::StaticRnn(Program& program, RnnOptions options) : program_(program), options_(options) {
  if (const Value lengths = options_.sequence_length) {
    RequireType(IsInteger(lengths.dtype()), "StaticRNN: sequence_length must hold integers, not ",
                lengths.dtype());
    Require(lengths.rank() == 1, "StaticRNN: sequence_length must be a vector, not ",
            lengths.shape());
  }
}

void StaticRnn::RequirePhase(Phase phase, const char* what) const {
  if (phase_ == phase && (phase != Phase::kOpen || program_.cursor().block == block_)) return;
  constexpr std::array kWhen = {"only once", "only inside its step block",
                                "only after its step block"};
  Fail(ErrorKind::kState, "StaticRNN: ", what, " can be used ", kWhen[static_cast<int>(phase)]);
}

void StaticRnn::Step(const std::function<void()>& body) {
  Open();
  try {
    body();
    Close();
  } catch (...) {
    Abandon();
    throw;
  }
}

void StaticRnn::Open() {
  RequirePhase(Phase::kNew, "step");
  if (options_.steps) CountSteps(*options_.steps);
  first_var_ = program_.vars().size();
  block_ = &program_.AddBlock(program_.cursor().block);
  program_.cursor().block = block_;
  phase_ = Phase::kOpen;
}

void StaticRnn::Abandon() {
  if (phase_ != Phase::kOpen) return;
  program_.cursor().block = block_->parent;
  phase_ = Phase::kAbandoned;
}

Value StaticRnn::Outside(const std::function<Value()>& build) {
  CursorGuard cursor(program_);
  cursor->block = block_->parent;
  return build();
}

void StaticRnn::CountSteps(const Size& steps) {
  Require(!steps.is_known() || steps.number() >= 0, "StaticRNN: steps cannot be ", steps.number());
  steps_ = steps.In(program_);
  if (!options_.sequence_length) return;
  const Value lengths = Call("check_index", {Cast(options_.sequence_length, DType::kInt64), steps_},
                             {{"what", "sequence length"}, {"inclusive", true}});
  active_ = Unsqueeze(Iota(steps_, steps), {1}) < lengths;
}

Value StaticRnn::AddSequence(Value sequence) {
  const TensorType row = Checked(
      program_, "step_input", [&] { return StepType(sequence.info(), StepCount(steps_.info())); });
  sequences_.push_back(&VarOf(sequence));
  rows_.push_back(&program_.AddTemporary(*block_, "step_input", {row}));
  // With sequence lengths the row counts as finite, since Close will replace the padding.
  rows_.back()->contents =
      active_ ? Contents::kFinite : std::max(VarOf(sequence).contents, Contents::kFinite);
  return program_.ValueOf(rows_.back());
}

Value StaticRnn::StepInput(In given) {
  RequirePhase(Phase::kOpen, "step_input");
  const Value sequence = Outside([&] { return Hoist(VarOf(given), block_->ops.size()); });
  Checked(program_, "step_input", [&] {
    Require(block_->parent->Sees(VarOf(sequence)), "'", VarOf(sequence).name,
            "' is not a value of the blocks around the step");
    return StepType(sequence.info(), kUnknownSize);
  });
  return AddSequence(Outside([&] {
    if (!steps_) CountSteps(SizeOf(sequence, 0));
    return sequence;
  }));
}

// Returns the sequence with its padding replaced. Padding may hold anything, even NaN or a bad
// index, and no op of the step may fail on it. So a padded position reads the first entry of its
// batch row instead, or that of the longest row if its own row is empty. `by_row` says whether the
// sequence has a batch axis.
Value StaticRnn::WithoutPadding(Value sequence, bool by_row) {
  const Value lengths = options_.sequence_length;
  Value first = Slice(StopGradient(sequence), 0, 0, 1);
  const Value any_row = PadRank(Unsqueeze(Sum(lengths) > 0, {0}), sequence.rank());
  if (!by_row) {
    const Value is_read = PadRank(Sum(active_, {1}) > 0, sequence.rank());
    return Where(is_read, sequence, Where(any_row, first, 0));
  }
  // Find the longest row. The appended -1 serves an empty batch, and the Minimum serves a sequence
  // that all rows share, whose batch axis has size 1.
  const Value padded_lengths = Concat({lengths, Full(lengths, {1}, -1)}, 0);
  const Value longest = Minimum(ArgMax(padded_lengths, 0), SizeOf(sequence, 1).In(program_) - 1);
  Ints swap(sequence.rank());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[0], swap[1]);
  const Value stand_in = Unsqueeze(Call("gather", {Transpose(first, swap), longest}), {1});
  first = Where(PadRank(Unsqueeze(lengths > 0, {0}), sequence.rank()), first,
                Where(any_row, stand_in, 0));
  return Where(PadRank(active_, sequence.rank()), sequence, first);
}

// Replaces the padding of every step input. Returns whether the step is now sure not to meet NaN or
// an infinity from padding.
bool StaticRnn::ReplacePadding() {
  std::vector<Var*> results = VarsOf(step_outputs_);
  for (const State& state : states_) results.push_back(state.next);
  bool is_clean = true;
  for (size_t i = 0; i < rows_.size(); ++i) {
    const Var& row = *rows_[i];
    std::optional<bool> by_row = false;
    if (row.rank() > 0 && row.shape[0] != 1 && Compatible(row.shape[0], active_.shape()[1]))
      by_row = EndsAsFirstAxis(*block_, row, results);
    // If it is unclear whether the input has a batch axis, integers are assumed to have one, as
    // rows of ids do. Floats are assumed not to, since the gradients can mask any harm that their
    // padding does.
    if (!by_row && IsFloat(row.dtype)) is_clean &= sequences_[i]->contents != Contents::kAnything;
    sequences_[i] = &VarOf(Outside([&] {
      return WithoutPadding(program_.ValueOf(sequences_[i]), by_row.value_or(!IsFloat(row.dtype)));
    }));
  }
  return is_clean;
}

// Marks the step's variables as possibly holding NaN or an infinity; see framework/passes/masks.h.
// Its ops were built before it was known what its inputs and states may hold.
void StaticRnn::MarkMaybeNonFinite() {
  for (size_t i = first_var_; i < program_.vars().size(); ++i) {
    Var& var = *program_.vars()[i];
    if (var.block != block_->parent && var.contents != Contents::kFixed)
      MayHold(var, Contents::kAnything);
  }
}

// For convenience, users often build a first state or a sequence inside the step block. This
// rebuilds, before the loop, the value that `var` has after the block's first `ops` ops.
Value StaticRnn::Hoist(Var& var, size_t ops) {
  if (var.block != block_) return program_.ValueOf(&var);
  // Outside the loop the step index is 0, so a random first state is drawn only once.
  if (&var == block_->step_index) return program_.Constant(Tensor::Of<int64_t>({}, {0}));
  while (ops > 0 && std::ranges::count(block_->ops[ops - 1]->outputs, &var) == 0) --ops;
  Require(ops > 0 && block_->ops[ops - 1]->body == nullptr && block_->ops[ops - 1]->blocks.empty(),
          "StaticRNN: a first state or a step input depends on '", var.name,
          "', which changes from step to step.\n  built at ", program_.cursor().source);
  const Op& op = *block_->ops[ops - 1];
  if (const auto row =
          std::find(rows_.begin(), rows_.end(), op.inputs.empty() ? nullptr : op.inputs[0]);
      row != rows_.end() && op.def == ops::kShape) {
    return Slice(ShapeOf(program_.ValueOf(sequences_[row - rows_.begin()])), 0, 1, kEnd);
  }
  if (!hoisted_.contains(&op)) {
    Values inputs;
    for (Var* input : op.inputs) inputs.push_back(Hoist(*input, ops - 1));
    hoisted_[&op] = program_.Emit(*op.def, inputs, op.attrs);
  }
  const Value value = hoisted_[&op][std::ranges::find(op.outputs, &var) - op.outputs.begin()];
  VarOf(value).stop_gradient = var.stop_gradient;
  return value;
}

Value StaticRnn::Memory(In first) {
  RequirePhase(Phase::kOpen, "memory");
  Var& outer = VarOf(Outside([&] { return Hoist(VarOf(first), block_->ops.size()); }));
  states_.push_back({&outer, &program_.AddTemporary(*block_, "memory", {TensorType(outer)})});
  states_.back().previous->contents = std::max(outer.contents, Contents::kFinite);
  const Value previous = program_.ValueOf(states_.back().previous);
  if (options_.sequence_length) states_.back().held = Call("assign", {previous});
  return previous;
}

Value StaticRnn::Memory(Shape shape, In reference, double fill, int batch_axis,
                        int reference_axis) {
  RequirePhase(Phase::kOpen, "memory");
  Value sequence = reference;
  if (VarOf(reference).block == block_) {
    // A value that the step computes from its inputs is assumed to have their batch size.
    const auto row = std::find(rows_.begin(), rows_.end(), &VarOf(reference));
    Require(!rows_.empty(), "StaticRNN.memory: batch_ref must be a sequence or a step input");
    sequence = program_.ValueOf(sequences_[row == rows_.end() ? 0 : row - rows_.begin()]);
  }
  Checked(program_, "memory", [&] {
    batch_axis = NormalizeAxis(batch_axis, shape.rank());
    reference_axis = NormalizeAxis(reference_axis, sequence.rank());
    shape[batch_axis] = 0;
    Require(shape.IsKnown(), "only the batch size of a memory's shape may be -1");
  });
  return Memory(Outside([&] {
    Sizes sizes = SizesOf(shape);
    sizes[batch_axis] = SizeOf(sequence, reference_axis);
    const DType dtype = IsFloat(reference.dtype()) ? reference.dtype() : DType::kFloat32;
    return BroadcastTo(program_.Constant(Tensor::Scalar(dtype, fill)), sizes);
  }));
}

size_t StaticRnn::IndexOf(Value memory) const {
  const auto found = std::find_if(states_.begin(), states_.end(), [&](const State& state) {
    return state.previous == &VarOf(memory);
  });
  Require(found != states_.end(), "StaticRNN: '", VarOf(memory).name,
          "' is not one of its memories");
  return found - states_.begin();
}

void StaticRnn::UpdateMemory(In memory, In next) {
  RequirePhase(Phase::kOpen, "update_memory");
  State& state = states_[IndexOf(memory)];
  Checked(program_, "update_memory", [&] {
    Require(state.next == nullptr, "the memory '", state.previous->name, "' is updated twice");
    CheckState(state.previous->name, memory.info(), next.info());
  });
  state.next = &VarOf(next);
}

void StaticRnn::StepOutput(In value) {
  RequirePhase(Phase::kOpen, "step_output");
  step_outputs_.push_back(value);
}

Value StaticRnn::Hold(Value active, Value next, const Term& otherwise) {
  Checked(program_, "step", [&] {
    Require(next.rank() > 0 && Compatible(next.shape()[0], active.shape()[0]),
            "with sequence_length, '", VarOf(next).name,
            "' must have the batch as its first axis, but it is ", TensorType(next.info()));
  });
  return Where(Call("active_rows", {active, next}), next, otherwise);
}

// An outer variable that the step overwrites becomes a state. The same variable serves as its
// first, previous, next and last value.
void StaticRnn::CarryOuterWrites() {
  for (Var* var : OuterWrites({block_})) states_.push_back({var, var, var, var});
}

void StaticRnn::Close() {
  RequirePhase(Phase::kOpen, "step");
  Checked(program_, "step", [&] {
    Require(static_cast<bool>(steps_),
            "the number of steps is not known; give a step_input, or steps");
    for (const State& state : states_) {
      Require(state.next != nullptr, "the memory '", state.previous->name,
              "' needs an update_memory");
    }
  });
  // With sequence lengths, a state always comes from a real step. Without them, a state may have
  // been computed from padding.
  const auto may_be_non_finite = [](const State& state) {
    return state.next->contents > state.previous->contents;
  };
  if (active_ ? !ReplacePadding() : std::ranges::any_of(states_, may_be_non_finite))
    MarkMaybeNonFinite();
  if (active_) {
    const Value active = AddSequence(active_);
    for (State& state : states_) {
      state.next = &VarOf(Hold(active, program_.ValueOf(state.next), state.held));
    }
    for (Value& output : step_outputs_) output = Hold(active, output, 0);
  }
  if (block_->step_index != nullptr) {
    sequences_.push_back(&VarOf(Outside([&] { return Iota(steps_, Size(steps_)); })));
    rows_.push_back(block_->step_index);
  }
  CarryOuterWrites();

  std::vector<Var*> inputs = {&VarOf(steps_)};
  std::vector<Var*> outputs;
  for (const State& state : states_) {
    inputs.push_back(state.first);
    outputs.push_back(state.last);
    block_->params.push_back(state.previous);
    block_->results.push_back(state.next);
  }
  inputs.insert(inputs.end(), sequences_.begin(), sequences_.end());
  block_->params.insert(block_->params.end(), rows_.begin(), rows_.end());
  for (const Value output : step_outputs_) block_->results.push_back(&VarOf(output));

  program_.cursor().block = block_->parent;
  const Op& loop = program_.Append(FindOp("recurrent"), inputs,
                                   {{"states", std::ssize(states_)}, {"reverse", options_.reverse}},
                                   outputs, block_);
  for (size_t i = 0; i < loop.outputs.size(); ++i) {
    if (i < states_.size()) {
      states_[i].last = loop.outputs[i];
    } else {
      outputs_.push_back(program_.ValueOf(loop.outputs[i]));
    }
  }
  phase_ = Phase::kClosed;
}

const Values& StaticRnn::outputs() const {
  RequirePhase(Phase::kClosed, "its outputs");
  return outputs_;
}

Value StaticRnn::Final(Value memory) const {
  RequirePhase(Phase::kClosed, "final");
  return program_.ValueOf(states_[IndexOf(memory)].last);
}

}  // namespace oarlock
