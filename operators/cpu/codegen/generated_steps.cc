#include "operators/cpu/codegen/generated_steps.h"

#include <algorithm>
#include <array>
#include <string>
#include <unordered_map>
#include <utility>

#include "framework/platform/weak_table.h"
#include "framework/program/frozen_costs.h"
#include "operators/cpu/codegen/machine_code.h"
#include "operators/lanes/tracing.h"

namespace oarlock::cpu {

struct GeneratedStep {
  std::shared_ptr<const MachineCode> code;
  // For each of the code's pointers after the frame: the tile program's pointer, and its row stride
  // in bytes.
  SmallVector<VectorStep::Operand, 8> operands;
};

namespace {

constexpr size_t kMostStepOperands = 96;

void RunGeneratedStep(const VectorStep& step, std::byte* const* pointers, int64_t rows,
                      int64_t columns) {
  const auto& operands = step.generated->operands;
  std::array<MachineCode::Slot, 2 * (kMostStepOperands + 1)> table;
  for (size_t i = 0; i < operands.size(); ++i) {
    table[1 + i].address = pointers[operands[i].pointer];
    table[2 + operands.size() + i].stride = operands[i].row_stride;
  }
  step.generated->code->Run(table.data(), rows, columns);
}

bool HaveOnePlace(const StepOperand& a, const StepOperand& b) {
  return a.pointer == b.pointer && a.row_stride == b.row_stride &&
         a.column_stride == b.column_stride && a.dtype == b.dtype;
}

bool ReducesRows(const VectorForm& form) { return form.reduce == VectorForm::Reduce::kRows; }

bool CastsWords(const VectorForm& form) { return IsCastOfWords(form.op, form.input, form.output); }

// The type of the step's lanes, or bool if any will do.
DType LaneTypeOf(const VectorForm& form) {
  if (CastsWords(form)) return DType::kInt32;
  return form.input != DType::kBool ? form.input : form.output;
}

// A choice of the lesser or the greater of two floats is one instruction, unless subnormal numbers
// are flushed. Any other value is returned as it is.
int AsExtremum(const LaneWriter& writer, int value) {
  const LaneInstruction choice = writer.builder.program.instructions[value];
  if (choice.op != LaneOp::kSelect) return value;
  const auto [mask, a, b] = choice.inputs;
  const LaneInstruction test = writer.builder.program.instructions[mask];
  if (test.op != LaneOp::kLess || !IsFloat(test.dtype) || test.dtype != writer.dtype) return value;
  if (test.inputs == std::array{a, b, kNoValue}) return writer.Op(LaneOp::kMinimum, a, b);
  return test.inputs == std::array{b, a, kNoValue} ? writer.Op(LaneOp::kMaximum, a, b) : value;
}

// Consecutive steps that can be computed together, a vector at a time.
class StepRun {
 public:
  // Returns false if the step must be in a later run, or in none.
  bool TryAdd(const VectorStep& step, const StepMeaning& meaning) {
    if (!meaning.form || !Fits(step, *meaning.form, meaning.operands)) return false;
    Step& added = steps_.emplace_back(Step{*meaning.form});
    for (const StepOperand& input : std::span(meaning.operands).subspan(1)) {
      if (Find(input) == std::ssize(places_)) places_.push_back({input, false});
      added.inputs.push_back(Find(input));
    }
    added.output = static_cast<int>(places_.size());
    places_.push_back({meaning.operands[0], true});
    if (LaneTypeOf(added.form) != DType::kBool) lane_bytes_ = ItemSize(LaneTypeOf(added.form));
    columns_ = step.columns;
    flat_ &= step.flat;
    flushes_ = meaning.flushes;
    row_reductions_ += ReducesRows(added.form) ? 1 : 0;
    return true;
  }

  size_t size() const { return steps_.size(); }

  // `is_read_later` tells it of a tensor in scratch. Returns null if there is no code.
  template <class IsReadLater>
  std::shared_ptr<GeneratedStep> Generate(int vector_bytes, const IsReadLater& is_read_later) {
    auto generated = std::make_shared<GeneratedStep>();
    std::string key = {static_cast<char>(vector_bytes), static_cast<char>(IsSingle()),
                       static_cast<char>(flushes_)};
    for (Place& place : places_) {
      const StepOperand& operand = place.operand;
      place.in_memory = !place.written || operand.tensor < 0 || is_read_later(operand.tensor);
      uses_scratch_ |= place.in_memory && operand.tensor >= 0;
      if (place.in_memory)
        generated->operands.push_back(
            {operand.pointer, operand.row_stride * ItemSize(operand.dtype)});
      key += {static_cast<char>(operand.dtype), static_cast<char>(operand.column_stride),
              static_cast<char>(place.in_memory)};
    }
    for (const Step& step : steps_) {
      key += {';', static_cast<char>(step.form.op), static_cast<char>(step.form.reduce),
              static_cast<char>(step.output)};
      for (const int input : step.inputs) key += static_cast<char>(input);
    }
    static WeakTable<std::string, const MachineCode> known;
    generated->code = known.Find(key);
    if (generated->code != nullptr) return generated;
    const auto code = MachineCode::From(Write(vector_bytes), Name());
    if (code == nullptr) return nullptr;
    generated->code = known.Add(key, code);
    return generated;
  }

  VectorStep StepFor(const GeneratedStep& generated) const {
    return {
        .function = RunGeneratedStep, .columns = columns_, .flat = flat_, .generated = &generated};
  }
  bool uses_scratch() const { return uses_scratch_; }

 private:
  // Memory that the run reads, or the output of one of its steps.
  struct Place {
    StepOperand operand;
    bool written;
    bool in_memory = false;
  };
  struct Step {
    VectorForm form;
    SmallVector<int, 3> inputs;
    int output;
  };

  bool IsSingle() const { return steps_.front().form.single; }

  int Find(const StepOperand& operand) const {
    const auto found = std::ranges::find_if(places_, [&](const Place& place) {
      return place.operand.tensor == operand.tensor && HaveOnePlace(place.operand, operand);
    });
    return static_cast<int>(found - places_.begin());
  }

  // A run of short rows is faster as one long row, which a reduction would prevent.
  bool CanReduce(const VectorStep& step, const VectorForm& form) const {
    // A row of sums that is a part of one vector would stall on each masked load after its store.
    const int64_t least = ReducesRows(form) ? 2 : 32 / ItemSize(form.input);
    return IsFloat(form.input) && step.columns >= least &&
           (!ReducesRows(form) || step.columns <= frozen::kLongestRowPiece) &&
           (!ReducesRows(form) || row_reductions_ < LaneProgram::kMostReductions) &&
           (!flat_ || step.columns * ItemSize(form.input) >= frozen::kVirtualLaneBytes);
  }

  bool Fits(const VectorStep& step, const VectorForm& form,
            std::span<const StepOperand> operands) const {
    const DType lanes = LaneTypeOf(form);
    if (form.reduce != VectorForm::Reduce::kNone && !CanReduce(step, form)) return false;
    if (!(CanTrace(form.op, form.input, form.output) || CastsWords(form)) || HasRareCase(form.op) ||
        operands[0].column_stride != 1 || (step.columns == 1 && !step.flat && !form.single) ||
        (!steps_.empty() && step.columns != columns_) ||
        (lanes != DType::kBool && lane_bytes_ != 0 && ItemSize(lanes) != lane_bytes_) ||
        places_.size() + operands.size() > kMostStepOperands)
      return false;
    // An input must not be other columns of what the run has written, since those may not be
    // computed yet. The output must not overwrite other columns of what it reads.
    const auto is_ready = [&](const StepOperand& input) {
      return (input.column_stride == 0 || input.column_stride == 1) &&
             (Find(input) < std::ssize(places_) ||
              std::ranges::none_of(places_, [&](const Place& place) {
                return place.written && place.operand.tensor == input.tensor;
              }));
    };
    const auto is_overwritten = [&](const Place& place) {
      const StepOperand& output = operands[0];
      return !place.written && output.slot >= 0 && place.operand.slot == output.slot &&
             !HaveOnePlace(place.operand, output);
    };
    return std::ranges::all_of(operands.subspan(1), is_ready) &&
           std::ranges::none_of(places_, is_overwritten);
  }

  LaneProgram Write(int vector_bytes) const {
    LaneBuilder builder(vector_bytes);
    const DType masks = lane_bytes_ == 8 ? DType::kInt64 : DType::kInt32;
    const int bytes = IsSingle() ? 16 : vector_bytes;
    const int count = IsSingle() ? 1 : static_cast<int>(bytes / ItemSize(masks));
    if (!IsSingle()) builder.program.column_bytes = static_cast<int>(ItemSize(masks));
    std::vector<int> pointers;
    pointers.reserve(places_.size());
    for (const Place& place : places_)
      pointers.push_back(place.in_memory ? builder.AddPointer(PointerKind::kMoving) : 0);
    const auto access = [&](LaneOp op, int place, int value) {
      const DType dtype = places_[place].operand.dtype;
      const bool is_narrow = IsInteger(dtype) && ItemSize(dtype) == 1;
      return builder.Add({.op = op,
                          .dtype = masks,
                          .bytes = bytes,
                          .inputs = {value, kNoValue, kNoValue},
                          .pointer = pointers[place],
                          .count = count,
                          .bools = dtype == DType::kBool,
                          .narrow = is_narrow ? std::optional(dtype) : std::nullopt});
    };

    std::vector<int> values(places_.size(), kNoValue);
    for (const auto& [form, inputs, output] : steps_) {
      SmallVector<int, 3> read;
      for (const int input : inputs) {
        const bool spreads = count == 1 || places_[input].operand.column_stride == 0;
        if (values[input] == kNoValue)
          values[input] = access(spreads ? LaneOp::kBroadcast : LaneOp::kLoad, input, kNoValue);
        read.push_back(values[input]);
      }
      const DType lanes = LaneTypeOf(form) != DType::kBool ? LaneTypeOf(form) : masks;
      const LaneWriter writer = {builder, lanes, bytes};
      if (ReducesRows(form)) {
        if (places_[output].in_memory) TraceReduction(writer, form.op, read[0], pointers[output]);
        continue;
      }
      values[output] = CastsWords(form) ? TraceCastOfWords(writer, form.input, form.output, read[0])
                                        : Trace(writer, form.op, form.input, form.output, read);
      if (!flushes_) values[output] = AsExtremum(writer, values[output]);
      if (places_[output].in_memory) access(LaneOp::kStore, output, values[output]);
      if (CastsWords(form)) values[output] = TraceWrap(writer, form.output, values[output]);
    }
    return std::move(builder.program);
  }

  std::string Name() const {
    std::string name = "oarlock fused";
    for (const Step& step : steps_) {
      name += step.form.reduce == VectorForm::Reduce::kNone ? " " : " reduce_";
      name += oarlock::Name(step.form.op);
    }
    return name;
  }

  std::vector<Place> places_;
  std::vector<Step> steps_;
  int64_t columns_ = 0;
  int64_t lane_bytes_ = 0;
  int row_reductions_ = 0;
  bool flat_ = true;
  bool flushes_ = false;
  bool uses_scratch_ = false;
};

}  // namespace

void GenerateSteps(TileProgram& program, std::span<const StepMeaning> meanings, Isa isa) {
  const int vector_bytes = GeneratedVectorBytes(isa);
  if (vector_bytes == 0 || meanings.size() < 2) return;
  std::unordered_map<int, size_t> last_reader;
  for (size_t i = 0; i < meanings.size(); ++i) {
    for (size_t k = 1; k < meanings[i].operands.size(); ++k)
      last_reader[meanings[i].operands[k].tensor] = i;
  }

  const std::vector<VectorStep> steps = std::exchange(program.steps, {});
  bool uses_scratch = false;
  for (size_t begin = 0, end = 0; begin < steps.size(); begin = end) {
    StepRun run;
    while (end < steps.size() && run.TryAdd(steps[end], meanings[end])) ++end;
    end = std::max(end, begin + 1);
    const auto is_read_later = [&](int tensor) { return last_reader[tensor] >= end; };
    const auto generated = run.size() > 1 ? run.Generate(vector_bytes, is_read_later) : nullptr;
    uses_scratch |= generated == nullptr || run.uses_scratch();
    if (generated == nullptr) {
      program.steps.insert(program.steps.end(), &steps[begin], &steps[end - 1] + 1);
      continue;
    }
    program.steps.push_back(run.StepFor(*generated));
    program.generated.push_back(generated);
    program.code_bytes += generated->code->bytes();
  }
  if (!uses_scratch && program.steps.size() == 1) program.tile_rows = program.period;
}

}  // namespace oarlock::cpu
