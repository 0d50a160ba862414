// If, Loop and Scan.
#include "operators/control_flow/blocks.h"
#include "operators/control_flow/flow.h"
#include "operators/control_flow/static_rnn.h"
#include "operators/interchange/onnx/import/node.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::onnx::importing {
namespace {

void RequireSameRanks(const Values& some, const Values& others) {
  for (size_t i = 0; i < std::min(some.size(), others.size()); ++i)
    RequireSupport(some[i].rank() == others[i].rank(), "tensors whose rank only a run can tell");
}

// PyTorch writes squeeze(axis) of an unknown size as a choice between that and nothing. Ranks are
// fixed here, so the axis goes, and a run fails if its size is not 1.
bool IsOptionalSqueeze(const Block& taken, const std::vector<Values>& results) {
  const Op* last = taken.ops.empty() ? nullptr : taken.ops.back().get();
  return last != nullptr && last->def->name == "squeeze" && last->outputs == VarsOf(results[0]) &&
         last->inputs == VarsOf(results[1]);
}

// Where the file decides the condition, the other branch need not even make sense.
const Translated kIf("If", [](Node& node) {
  const Value condition = Reshape(node.Input(), {});
  if (const Tensor known = node.Known(condition)) {
    node.Ignore(known.At<bool>(0) ? "else_branch" : "then_branch");
    return node.InlineAny(known.At<bool>(0) ? "then_branch" : "else_branch", {});
  }
  std::vector<Block*> blocks;
  std::vector<Values> results;
  for (const char* branch : {"then_branch", "else_branch"})
    blocks.push_back(
        &BuildBranch(node.program(), [&] { results.push_back(node.Inline(branch, {})); }));
  if (IsOptionalSqueeze(*blocks[0], results)) return node.Inline("then_branch", {});
  RequireSameRanks(results[0], results[1]);
  return Choose(condition, blocks, results);
});

// The states are the iteration number, the condition and the loop-carried values. Each scan output
// adds two more: a table with a row for each iteration so far and room for more, and the shape of
// what one iteration gives.
class LoopWriter {
 public:
  explicit LoopWriter(Node& node)
      : node_(node), limit_(node.Optional(0)), has_condition_(node.Optional(1)) {
    first_ = {node.Integer(0), has_condition_
                                   ? Reshape(node.Input(1), {})
                                   : node.program().Constant(Tensor::Of<bool>({}, {true}))};
    for (const Value state : node.InputsFrom(2)) first_.push_back(state);
    carried_ = std::ssize(first_);
    Require(limit_ || has_condition_, "it has neither a count nor a condition, and so no end");
  }

  Values Write() {
    if (node_.outputs() > carried_ - 2) AddScanStates();
    const Values last = While([&](const Values& states) { return Continues(states); },
                              [&](const Values& states) { return Iterate(states); }, first_);
    Values outputs(last.begin() + 2, last.begin() + carried_);
    for (int64_t i = 0; i < std::ssize(row_shapes_); ++i) {
      Sizes shape = {Size(last[0])};
      const Sizes seen = ElementsOf(last[carried_ + 2 * i + 1]);
      for (int axis = 0; axis < row_shapes_[i].rank(); ++axis)
        shape.push_back(row_shapes_[i][axis] == kUnknownSize ? seen[axis] : row_shapes_[i][axis]);
      outputs.push_back(Reshape(Slice(last[carried_ + 2 * i], 0, 0, shape[0]), shape));
    }
    return outputs;
  }

 private:
  Values RunBody(const Values& states) {
    Values results = node_.Inline("body", {states.begin(), states.begin() + carried_});
    Require(std::ssize(results) >= carried_ - 1, "its body has too few outputs");
    return results;
  }

  // Translates the body once into a block that nothing runs, to learn the scan outputs' types.
  void AddScanStates() {
    Values states;
    Values results;
    BuildBranch(node_.program(), [&] {
      Block& block = *node_.program().cursor().block;
      for (const Value state : first_) {
        const ValueInfo type = {TensorType(state.info())};
        states.push_back(
            node_.program().ValueOf(&node_.program().AddTemporary(block, "trial", type)));
      }
      results = RunBody(states);
    });
    for (const Value row : std::span(results).subspan(carried_ - 1)) {
      first_.push_back(Full(node_.program().Constant(Tensor::Scalar(row.dtype(), 0.0)), {0, 0}, 0));
      // If there is no iteration, only the file can tell the sizes.
      Shape sizes = node_.Declared("body", static_cast<int>(carried_ - 1 + std::ssize(row_shapes_)))
                        .value_or(Shape());
      sizes.resize(row.rank());
      std::ranges::replace(sizes, kUnknownSize, 0);
      first_.push_back(node_.Integers(sizes));
      row_shapes_.push_back(row.shape());
    }
  }

  Value Continues(const Values& states) const {
    return limit_ ? states[1] & (states[0] < Reshape(limit_, {})) : states[1];
  }

  // Writes row `index` of a table. A full table first doubles, so that the loop meets few shapes,
  // and all other iterations write in place.
  static Value WithRow(Value table, Value index, Value row) {
    constexpr int64_t kLeastRows = 16;
    const Size width = SizeOf(row, 0);
    const Size rows = SizeOf(table, 0);
    const Value count = rows.In(row.builder());
    const Size more(Where(Equal(index, count), Maximum(count, kLeastRows), 0));
    table = Concat({Reshape(table, {rows, width}), Full(row, {more, width}, 0)}, 0);
    return Call("scatter", {table, index, row});
  }

  Values Iterate(const Values& states) {
    const Values results = RunBody(states);
    Values next = {states[0] + 1, has_condition_ ? Reshape(results[0], {}) : states[1]};
    next.insert(next.end(), results.begin() + 1, results.begin() + carried_ - 1);
    RequireSameRanks(next, states);
    for (int64_t i = 0; i < std::ssize(row_shapes_); ++i) {
      const Value row = results[carried_ - 1 + i];
      next.push_back(WithRow(states[carried_ + 2 * i], states[0], Flattened(row)));
      next.push_back(ShapeOf(row));
      row_shapes_[i] = row.shape();
    }
    return next;
  }

  Node& node_;
  Value limit_;
  bool has_condition_;
  Values first_;
  int64_t carried_ = 0;            // The number of states before those of the scan outputs.
  std::vector<Shape> row_shapes_;  // A size that varies between iterations is unknown.
};

// A loop that carries a container is written out, so the file must decide when it ends.
Values Unrolled(Node& node) {
  const auto decided = [&](Value value) {
    const Tensor known = node.ContainerOf(value) == nullptr ? node.Known(value) : Tensor();
    RequireSupport(known && known.size() == 1, "sequences whose length only a run can tell");
    return known.At<int64_t>(0);
  };
  const int64_t limit = node.Optional(0) ? decided(node.Input(0)) : kEnd;
  const Value always = node.program().Constant(Tensor::Of<bool>({}, {true}));
  Values states = {Value(), node.Optional(1) ? node.Input(1) : always};
  for (const Value state : node.AnyInputsFrom(2)) states.push_back(state);
  const int64_t carried = std::ssize(states) - 2;
  std::vector<Values> rows(std::max<int64_t>(node.outputs() - carried, 0));
  node.Ignore("body");  // There may be no iteration.
  for (int64_t iteration = 0; iteration < limit && decided(states[1]) != 0; ++iteration) {
    states[0] = node.Integer(iteration);
    const Values results = node.InlineAny("body", states);
    Require(std::ssize(results) > carried + std::ssize(rows), "its body has too few outputs");
    if (node.Optional(1)) states[1] = results[0];
    std::copy_n(results.begin() + 1, carried, states.begin() + 2);
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
      rows[i].push_back(results[1 + carried + i]);
      RequireType(node.ContainerOf(rows[i].back()) == nullptr, "a scan output must be a tensor");
    }
  }
  Values outputs(states.begin() + 2, states.end());
  for (const Values& stack : rows) {
    RequireSupport(!stack.empty(), "scan outputs of a loop over sequences that never runs");
    outputs.push_back(Stack(stack, 0));
  }
  return outputs;
}

const Translated kLoop("Loop", [](Node& node) {
  const auto is_container = [&](Value state) { return node.ContainerOf(state) != nullptr; };
  return std::ranges::any_of(node.AnyInputsFrom(2), is_container) ? Unrolled(node)
                                                                  : LoopWriter(node).Write();
});

const Translated kScan("Scan", [](Node& node) {
  Values inputs = node.InputsFrom(0);
  const int64_t sequences = node.Int("num_scan_inputs");
  Require(sequences > 0 && sequences <= std::ssize(inputs), "num_scan_inputs is out of range");
  const size_t states = inputs.size() - sequences;
  const auto list_entry = [&](const char* name, size_t i) {
    const Ints list = node.List(name);
    return i < list.size() ? list[i] : 0;
  };
  for (size_t i = states; i < inputs.size(); ++i) {
    const int axis = NormalizeAxis(list_entry("scan_input_axes", i - states), inputs[i].rank());
    inputs[i] = WithAxisMoved(inputs[i], axis, 0);
    if (list_entry("scan_input_directions", i - states) != 0)
      inputs[i] = ReversedAlong(inputs[i], 0);
  }

  StaticRnn rnn(node.program());
  rnn.Step([&] {
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = i < states ? rnn.Memory(inputs[i]) : rnn.StepInput(inputs[i]);
    const Values results = node.Inline("body", inputs);
    Require(results.size() >= states, "its body has too few outputs");
    for (size_t i = 0; i < results.size(); ++i)
      i < states ? rnn.UpdateMemory(inputs[i], results[i]) : rnn.StepOutput(results[i]);
  });

  Values outputs;
  for (size_t i = 0; i < states; ++i) outputs.push_back(rnn.Final(inputs[i]));
  node.Ignore("scan_output_axes");  // There may be no such output to read them for.
  node.Ignore("scan_output_directions");
  for (size_t i = 0; i < rnn.outputs().size(); ++i) {
    Value stack = rnn.outputs()[i];
    if (list_entry("scan_output_directions", i) != 0) stack = ReversedAlong(stack, 0);
    outputs.push_back(
        WithAxisMoved(stack, 0, NormalizeAxis(list_entry("scan_output_axes", i), stack.rank())));
  }
  return outputs;
});

}  // namespace
}  // namespace oarlock::onnx::importing
