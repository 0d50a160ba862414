// Turning the calls of a step into a scalar program.
#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "framework/registry.h"
#include "operators/cpu/room.h"
#include "operators/cpu/scalar_program.h"

namespace oarlock::cpu {
namespace {

// Past this many elements, a vector step of a tile program is cheaper.
constexpr int64_t kMostElements = 4;

VectorFunction FunctionOf(const PrimitiveCall& call, bool single) {
  return ActiveLibrary().find({.name = call.def->name,
                               .input = call.inputs.back().dtype,
                               .output = call.output.dtype,
                               .single = single});
}

class ScalarCompiler {
 public:
  explicit ScalarCompiler(const ScalarLoop& loop) : loop_(loop) {}

  ScalarProgram Run() {
    for (const auto& state : loop_.states) {
      for (int64_t i = 0; i < state.first.size(); ++i) {
        numbers_[{state.previous, i}] =
            Load(program_.first_loads, state.first, state.first.layout.offset + i, 0);
      }
    }
    for (const auto& sequence : loop_.sequences) sequences_.emplace(sequence.row, &sequence.whole);
    for (const PrimitiveCall& call : loop_.calls) Unroll(call);
    Schedule();
    for (const auto& [row, whole] : loop_.stacks) {
      const int64_t width = whole.size() / loop_.steps;
      for (int64_t i = 0; i < width; ++i)
        program_.stores.push_back(
            TransferOf(RegisterOf(row, i), whole, whole.layout.offset + i, width));
    }
    CarryStates();
    return std::move(program_);
  }

 private:
  // One number of a step.
  struct Number {
    const PrimitiveCall* call = nullptr;  // Null if it is loaded.
    std::vector<int> inputs;
    std::vector<int> readers;
    int waiting = 0;
    int height = 0;  // The longest chain of ops from it on.
    int32_t reg = 0;
  };
  using Kind = std::tuple<std::string_view, DType, DType>;

  int32_t NewRegisters(int64_t bytes) {
    const int64_t start = RoundUp(program_.register_bytes, bytes > 8 ? 32 : 8);
    program_.register_bytes = start + bytes;
    return static_cast<int32_t>(start);
  }

  int32_t RegisterOf(int buffer, int64_t element) const {
    return all_[numbers_.at({buffer, element})].reg;
  }

  static ScalarProgram::Transfer TransferOf(int32_t reg, const Operand& operand, int64_t element,
                                            int64_t stride) {
    const int64_t item = ItemSize(operand.dtype);
    return {reg, static_cast<int32_t>(item), operand.buffer, element * item, stride * item};
  }

  int Load(std::vector<ScalarProgram::Transfer>& loads, const Operand& operand, int64_t element,
           int64_t stride) {
    all_.push_back({.reg = NewRegisters(ItemSize(operand.dtype))});
    loads.push_back(TransferOf(all_.back().reg, operand, element, stride));
    return static_cast<int>(all_.size()) - 1;
  }

  int Read(const Operand& operand, int64_t index) {
    const int64_t element = operand.layout.offset + operand.layout.Locate(index);
    const auto [entry, added] = numbers_.try_emplace({operand.buffer, element});
    if (!added) return entry->second;
    if (operand.buffer >= 0) return entry->second = Load(program_.first_loads, operand, element, 0);
    const Operand& whole = *sequences_.at(operand.buffer);
    return entry->second =
               Load(program_.loads, whole, whole.layout.offset + element, whole.layout.strides[0]);
  }

  void Unroll(const PrimitiveCall& call) {
    for (int64_t i = 0; i < call.output.size(); ++i) {
      Number number{&call};
      for (const Operand& input : call.inputs) number.inputs.push_back(Read(input, i));
      int& result =
          numbers_[{call.output.buffer, call.output.layout.offset + call.output.layout.Locate(i)}];
      if (call.def->name == "copy") {
        result = number.inputs[0];
        continue;
      }
      result = static_cast<int>(all_.size());
      for (const int input : number.inputs) {
        all_[input].readers.push_back(result);
        number.waiting += all_[input].call != nullptr ? 1 : 0;
      }
      all_.push_back(std::move(number));
    }
  }

  // Takes all ready ops of the kind that heads the longest chain, again and again.
  void Schedule() {
    std::map<Kind, std::pair<int, std::vector<int>>> ready;  // With their greatest height.
    const auto offer = [&](int index) {
      const PrimitiveCall& call = *all_[index].call;
      auto& [height, members] =
          ready[{call.def->name, call.inputs.back().dtype, call.output.dtype}];
      height = std::max(height, all_[index].height);
      members.push_back(index);
    };
    for (int index = static_cast<int>(all_.size()) - 1; index >= 0; --index) {
      Number& number = all_[index];
      for (const int reader : number.readers)
        number.height = std::max(number.height, all_[reader].height + 1);
      if (number.call != nullptr && number.waiting == 0) offer(index);
    }
    while (!ready.empty()) {
      const auto best = std::max_element(
          ready.begin(), ready.end(),
          [](const auto& a, const auto& b) { return a.second.first < b.second.first; });
      const std::vector<int> members = std::move(ready.extract(best).mapped().second);
      AddBatch(members);
      for (const int member : members) {
        for (const int reader : all_[member].readers) {
          if (--all_[reader].waiting == 0) offer(reader);
        }
      }
    }
  }

  void AddBatch(const std::vector<int>& members) {
    const PrimitiveCall& call = *all_[members[0]].call;
    ScalarProgram::Batch batch{FindArithmetic(call.def->name, call.output.dtype), 0,
                               static_cast<int32_t>(members.size())};
    int64_t columns = batch.count;
    int64_t room = columns;
    if (batch.run == nullptr) {
      // Whole vectors are faster than a few lanes, so the batch is filled up with zeros.
      const DType dtype = call.inputs.back().dtype;
      if (columns > 1 && IsFloat(dtype) && call.inputs.size() == 1) {
        columns = RoundUp(columns, ActiveLibrary().product(dtype).lanes);
        room = RoundUp(columns, WidestLanes(ItemSize(dtype)));
      }
      batch.run = RunGathered;
      batch.step = {FunctionOf(call, columns == 1),
                    columns,
                    true,
                    {{{0, 0, 1}, {1, 0, 1}, {2, 0, 1}, {3, 0, 1}}}};
      for (size_t i = 0; i < call.inputs.size(); ++i) {
        batch.input_bytes[i] = static_cast<int32_t>(ItemSize(call.inputs[i].dtype));
        batch.staging.push_back(NewRegisters(room * batch.input_bytes[i]));
      }
    }
    const auto item = static_cast<int32_t>(ItemSize(call.output.dtype));
    int32_t reg = batch.output = NewRegisters(room * item);
    for (const int member : members) {
      all_[member].reg = std::exchange(reg, reg + item);
      for (const int input : all_[member].inputs) batch.inputs.push_back(all_[input].reg);
    }
    program_.ops += batch.count;
    program_.batches.push_back(std::move(batch));
  }

  void CarryStates() {
    std::vector<ScalarProgram::Move> moves;
    for (const auto& state : loop_.states) {
      const auto bytes = static_cast<int32_t>(ItemSize(state.first.dtype));
      for (int64_t i = 0; i < state.first.size(); ++i) {
        // A next state that is another's previous is set aside before any is overwritten.
        const Number& next = all_[numbers_.at({state.next, i})];
        int32_t from = next.reg;
        if (next.call == nullptr)
          program_.moves.push_back({next.reg, from = NewRegisters(bytes), bytes});
        moves.push_back({from, RegisterOf(state.previous, i), bytes});
        program_.last_stores.push_back({moves.back().to, bytes, state.last, i * bytes});
      }
    }
    program_.moves.insert(program_.moves.end(), moves.begin(), moves.end());
  }

  const ScalarLoop& loop_;
  ScalarProgram program_;
  std::vector<Number> all_;
  std::map<std::pair<int, int64_t>, int> numbers_;  // By buffer and element.
  std::map<int, const Operand*> sequences_;
};

}  // namespace

bool FitsScalarLoop(const PrimitiveCall& call) {
  return call.def->Is(kElementwise) && call.output.size() <= kMostElements &&
         FunctionOf(call, false) != nullptr;
}

ScalarProgram CompileScalars(const ScalarLoop& loop) { return ScalarCompiler(loop).Run(); }

}  // namespace oarlock::cpu
