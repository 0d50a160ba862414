#include "operators/cpu/codegen/small_loop.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "framework/platform/float_mode.h"
#include "framework/platform/weak_table.h"
#include "framework/program/handles.h"
#include "framework/registry.h"
#include "operators/cpu/codegen/machine_code.h"
#include "operators/cpu/codegen/step_writer.h"

template <>
struct std::hash<oarlock::cpu::SmallLoop> {
  size_t operator()(const oarlock::cpu::SmallLoop& loop) const {
    size_t hash = 0;
    for (const oarlock::PrimitiveCall& call : loop.calls) {
      hash = oarlock::CombineHash(hash, std::hash<const void*>()(call.def));
      for (const oarlock::Operand& input : call.inputs)
        hash = oarlock::CombineHash(oarlock::CombineHash(hash, input.buffer), input.buffer_size);
    }
    return hash;
  }
};

namespace oarlock::cpu {
namespace {

// Shuffles and masks may make a step this much longer than its estimate.
constexpr int64_t kMostShuffleFactor = 3;

class MachineLoop final : public LoopCode {
 public:
  MachineLoop(std::shared_ptr<const MachineCode> code, std::vector<Callout> callouts)
      : code_(std::move(code)), callouts_(std::move(callouts)) {}

  int64_t Run(std::span<const Cursor> cursors, int64_t steps) const override {
    const size_t pointers = StepWriter::kFirstCursor + cursors.size();
    auto* const table =
        static_cast<MachineCode::Slot*>(__builtin_alloca(2 * pointers * sizeof(MachineCode::Slot)));
    table[StepWriter::kCallouts].address =
        reinterpret_cast<std::byte*>(const_cast<Callout*>(callouts_.data()));
    size_t pointer = StepWriter::kFirstCursor;
    for (const auto& [address, stride] : cursors) {
      table[pointer].address = address;
      table[pointers + pointer++].stride = stride;
    }
    const FloatMode mode;
    return code_->Run(table, steps, 0);
  }

  int64_t code_bytes() const override { return code_->bytes(); }

 private:
  std::shared_ptr<const MachineCode> code_;
  std::vector<Callout> callouts_;
};

// Orders the calls so that equal elementary functions of a few elements, where none depends on
// another, come together and can share a vector. A call's level counts such functions before it.
std::vector<std::vector<const SmallLoop::Call*>> SideBySide(const SmallLoop& loop,
                                                            int vector_bytes) {
  using Key = std::tuple<int, bool, size_t, DType, bool>;
  std::map<Key, std::vector<const SmallLoop::Call*>> groups;
  std::unordered_map<int, int> levels;
  for (size_t index = 0; index < loop.calls.size(); ++index) {
    const SmallLoop::Call& call = loop.calls[index];
    const Operand& output = call.output();
    const std::optional<ElementwiseOp> op = call.def->elementwise;
    const bool shares = op && IsElementary(*op) && IsFloat(output.dtype) &&
                        2 * output.size() * ItemSize(output.dtype) <= vector_bytes;
    int level = 0;
    for (const Operand& input : call.inputs) level = std::max(level, levels[input.buffer]);
    groups[{level, shares, shares ? static_cast<size_t>(*op) : index, output.dtype, call.flushes}]
        .push_back(&call);
    for (const Operand& written : call.outputs)
      levels[written.buffer] = std::max(levels[written.buffer], level + (shares ? 1 : 0));
  }
  std::vector<std::vector<const SmallLoop::Call*>> ordered;
  ordered.reserve(groups.size());
  for (auto& [key, calls] : groups) ordered.push_back(std::move(calls));
  return ordered;
}

}  // namespace

int64_t InstructionsFor(const PrimitiveCall& call, int vector_bytes) {
  constexpr int64_t kOfElementaryFunction = 20;
  const auto vectors = [&](const Operand& x) {
    const int64_t row = x.layout.rank() > 0 ? x.shape().back() : 1;
    const int64_t lanes = vector_bytes / std::max<int64_t>(ItemSize(x.dtype), 4);
    return row > lanes ? x.size() / row * CeilDiv(row, lanes) : CeilDiv(x.size(), lanes);
  };
  const int64_t outputs = vectors(call.output());
  if (call.def == ops::kProduct) return outputs * call.inputs[0].shape().back();
  if (call.def == ops::kGather) return outputs + 8 * call.inputs[1].size();
  if (call.def->Is(kElementwise))
    return outputs * (call.def->elementwise && IsElementary(*call.def->elementwise)
                          ? kOfElementaryFunction
                          : 1);
  int64_t moved = outputs;
  for (const Operand& input : call.inputs) moved += vectors(input);
  return 4 * moved;
}

std::shared_ptr<const LoopCode> GenerateLoop(const SmallLoop& loop) {
  static WeakTable<SmallLoop, const LoopCode> known;
  if (auto code = known.Find(loop)) return code;
  const int vector_bytes = GeneratedVectorBytes(loop.isa);
  if (vector_bytes == 0) return nullptr;
  StepWriter writer(loop, vector_bytes);
  for (const auto& calls : SideBySide(loop, vector_bytes)) {
    if (!writer.Write(calls) || writer.size() > kMostShuffleFactor * kMostStepInstructions)
      return nullptr;
  }
  auto code =
      MachineCode::From(writer.Finish(), Str("oarlock loop of ", loop.calls.size(), " calls"));
  if (code == nullptr) return nullptr;
  return known.Add(loop, std::make_shared<MachineLoop>(std::move(code), writer.TakeCallouts()));
}

}  // namespace oarlock::cpu
