// Describes a loop's step to the code generator, as one list of calls. Both sides of a branch
// are computed, and a `where` chooses:
//
//   y = branch(p) { a = exp(x) } { b = -x }      =>      a = exp(x); b = -x; y = where(p, a, b)
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "executor/cpu/passes.h"
#include "operators/cpu/codegen/machine_code.h"
#include "operators/cpu/codegen/small_loop.h"

namespace oarlock {
namespace {

bool IsNarrowerThanLanes(DType dtype) { return dtype == DType::kUInt8 || IsStorageType(dtype); }

class StepFlattener {
 public:
  StepFlattener(const CallGraph& calls, const NestedCall& loop, int vector_bytes)
      : calls_(calls), loop_(loop), vector_bytes_(vector_bytes) {}

  GeneratedLoop Run() {
    const CallBlock& body = loop_.body();
    // Only a `while` has no steps, and only the forward one has a predicate.
    const bool has_predicate = loop_.steps == 0 && std::ssize(body.results) > loop_.states;
    std::vector<int> results = body.results;
    if (has_predicate && std::ssize(loop_.outputs) > loop_.states)
      results.insert(results.end(), body.params.begin(), body.params.end());
    for (const int buffer : results) {
      const Operand result = Whole(buffer);
      budget_ -= CeilDiv(result.size() * ItemSize(result.dtype), vector_bytes_);
      if (IsNarrowerThanLanes(result.dtype)) return {};
    }
    if (!Fits(body)) return {};

    step_ = {.isa = calls_.target.isa,
             .states = loop_.states + (has_predicate ? 1 : 0),
             .sequences = static_cast<int>(body.params.size()) - loop_.states,
             .has_predicate = has_predicate};
    first_outer_ = step_.sequences + results.size();
    for (const int buffer : body.params) numbers_.emplace(buffer, numbers_.size());
    Flatten(body);
    for (const int buffer : results) Number(step_.results.emplace_back(Whole(buffer)));
    step_.outer_buffers = static_cast<int>(outer_.size());
    return {cpu::GenerateLoop(step_), std::move(outer_)};
  }

 private:
  Operand Whole(int buffer) const {
    const TensorType& type = calls_.buffers[buffer].type;
    return {buffer, type.shape.Count(), type.dtype, Layout::Dense(type.shape)};
  }

  bool Fits(const CallBlock& block) {
    return !block.error && std::ranges::all_of(block.groups, [&](const Group& group) {
      if (group.nested != nullptr) {
        return group.kind == Group::Kind::kBranch && group.blocks().size() == 2 &&
               group.nested->inputs.front().dtype == DType::kBool &&
               std::ranges::none_of(group.nested->outputs, HasBytes) &&
               std::ranges::all_of(group.blocks(),
                                   [&](const CallBlock& side) { return Fits(side); });
      }
      if (group.kind == Group::Kind::kPack || (group.packed && group.calls[0].def != ops::kProduct))
        return false;
      return std::ranges::all_of(group.calls, [&](const PrimitiveCall& call) {
        budget_ -= cpu::InstructionsFor(call, vector_bytes_);
        return budget_ >= 0 && !UpdatesLargeTable(call) &&
               std::ranges::none_of(call.inputs, HasBytes) &&
               std::ranges::none_of(call.outputs, HasBytes);
      });
    }) && budget_ >= 0;
  }

  // A nested executor does that in place, where generated code would copy the table.
  static bool UpdatesLargeTable(const PrimitiveCall& call) {
    constexpr int64_t kMostCopiedBytes = 1024;
    return !call.def->aliases.empty() &&
           call.output().size() * ItemSize(call.output().dtype) > kMostCopiedBytes;
  }

  // No lane is as narrow as a uint8.
  static bool HasBytes(const Operand& operand) { return IsNarrowerThanLanes(operand.dtype); }

  void Flatten(const CallBlock& block) {
    for (const Group& group : block.groups) {
      for (const PrimitiveCall& call : group.calls)
        Add({call, group.packed && &call == group.calls.data(), OnlyFlushes(call)});
      if (group.nested == nullptr) continue;
      const NestedCall& branch = *group.nested;
      for (const CallBlock& side : branch.blocks) Flatten(side);
      for (size_t i = 0; i < branch.outputs.size(); ++i) {
        const Operand& output = branch.outputs[i];
        if (output.size() == 0) continue;
        Operand predicate = branch.inputs.front();
        predicate.layout = predicate.layout.BroadcastTo(output.shape());
        Add({{.def = &*ops::kWhere,
              .inputs = {predicate, Whole(branch.blocks[0].results[i]),
                         Whole(branch.blocks[1].results[i])},
              .outputs = {output}}});
      }
    }
  }

  bool OnlyFlushes(const PrimitiveCall& call) const {
    if (!call.flushes || call.def != ops::kMultiply || !IsFloat(call.output().dtype)) return false;
    const Tensor& factor = calls_.buffers[call.inputs[1].buffer].constant;
    return factor && factor.size() == 1 && factor.At<double>(0) == 1;
  }

  void Add(cpu::SmallLoop::Call call) {
    for (Operand& input : call.inputs) Number(input);
    for (Operand& output : call.outputs)
      output.buffer = numbers_.emplace(output.buffer, -1 - std::ssize(numbers_)).first->second;
    step_.calls.push_back(std::move(call));
  }

  // A buffer that is read before it is written lies outside the loop, unless it is empty.
  void Number(Operand& read) {
    const auto [entry, added] = numbers_.emplace(
        read.buffer, read.buffer_size > 0 ? first_outer_ + outer_.size() : -1 - numbers_.size());
    if (added && read.buffer_size > 0) outer_.push_back(read.buffer);
    read.buffer = entry->second;
  }

  const CallGraph& calls_;
  const NestedCall& loop_;
  int vector_bytes_;
  int64_t budget_ = cpu::kMostStepInstructions;
  cpu::SmallLoop step_{};
  std::unordered_map<int, int> numbers_;
  std::vector<int> outer_;
  size_t first_outer_ = 0;
};

}  // namespace

GeneratedLoop GenerateSmallLoop(const CallGraph& calls, const NestedCall& loop) {
  const int vector_bytes = calls.target.jit ? cpu::GeneratedVectorBytes(calls.target.isa) : 0;
  if (vector_bytes == 0 || loop.steps == 1 || loop.has_effects) return {};
  return StepFlattener(calls, loop, vector_bytes).Run();
}

}  // namespace oarlock
