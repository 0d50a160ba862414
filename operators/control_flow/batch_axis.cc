// The axis is traced by running shape inference again. It is given a size that no other axis has,
// and all sizes that could be mistaken for it are made unknown.
#include "operators/control_flow/batch_axis.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "framework/program/inference.h"

namespace oarlock {
namespace {

constexpr int64_t kTracerSize = 104729;  // A prime.

bool HasTracer(const ValueInfo& value) { return std::ranges::count(value.shape, kTracerSize) > 0; }

class Tracer {
 public:
  explicit Tracer(const Var& row) : size_(row.shape[0]) { traced_[&row] = AlongFirstAxis(row); }

  void Follow(const Op& op) {
    const std::vector<Var*> reads = op.Reads();
    std::vector<ValueInfo> outputs;
    if (std::ranges::any_of(reads, [&](const Var* var) { return traced_.contains(var); }))
      outputs = Infer(op);
    // Inference loses track of the axis at sizes that are written as literal numbers, and at ops
    // with blocks. Such ops usually keep the batch as their first axis, so assume that they do.
    const Var* lead = op.body != nullptr || !op.blocks.empty() ? FirstInFront(reads)
                      : reads.empty()                          ? nullptr
                                                               : FirstInFront({reads[0]});
    for (size_t i = 0; i < op.outputs.size(); ++i) {
      const Var& var = *op.outputs[i];
      // A loop's stacks have its steps in front, which are the batch only if it runs over the
      // batch.
      if (op.body != nullptr && static_cast<int>(i) == op.states())
        lead = FirstInFront({op.inputs.begin() + 1 + op.states(), op.inputs.end()});
      const bool is_lost = outputs.empty() || (op.def->size_input && !HasTracer(outputs[i]));
      if (is_lost && lead != nullptr && var.rank() > 0 && var.shape[0] == size_) {
        traced_[&var] = AlongFirstAxis(var);
      } else if (!outputs.empty()) {
        traced_[&var] = outputs[i];
      } else {
        traced_.erase(&var);
      }
    }
  }

  const ValueInfo* Find(const Var* var) const {
    const auto found = traced_.find(var);
    return found != traced_.end() ? &found->second : nullptr;
  }

 private:
  ValueInfo WithAmbiguousSizesUnknown(ValueInfo value) const {
    if (std::ranges::count(value.shape, size_) > 0) value.known = {};
    std::ranges::replace(value.shape, size_, kUnknownSize);
    return value;
  }

  ValueInfo AlongFirstAxis(const Var& var) const {
    ValueInfo value = WithAmbiguousSizesUnknown({TensorType(var)});
    value.shape[0] = kTracerSize;
    return value;
  }

  const Var* FirstInFront(const std::vector<Var*>& vars) const {
    const auto found = std::ranges::find_if(vars, [&](const Var* var) {
      const ValueInfo* value = Find(var);
      return value != nullptr && value->rank() > 0 && value->shape[0] == kTracerSize;
    });
    return found != vars.end() ? *found : nullptr;
  }

  // Infers the op's outputs from the traced inputs. Returns none if it has blocks or rejects those
  // sizes.
  std::vector<ValueInfo> Infer(const Op& op) const {
    if (op.body != nullptr || !op.blocks.empty()) return {};
    std::deque<ValueInfo> infos;
    Values inputs;
    for (int i = 0; i < std::ssize(op.inputs); ++i) {
      const Var* var = op.inputs[i];
      const ValueInfo* traced = Find(var);
      const bool holds_sizes = op.def->size_input == i;
      infos.push_back(traced != nullptr && (!holds_sizes || traced->known) ? *traced
                      : holds_sizes                                        ? ValueInfo(*var)
                                    : WithAmbiguousSizesUnknown(*var));
      inputs.emplace_back(var->block->program, &infos.back());
    }
    try {
      return InferOutputs(*op.def, inputs, op.attrs);
    } catch (const Error&) {
      return {};
    }
  }

  int64_t size_;
  std::unordered_map<const Var*, ValueInfo> traced_;
};

}  // namespace

std::optional<bool> EndsAsFirstAxis(const Block& step, const Var& row,
                                    const std::vector<Var*>& results) {
  Tracer tracer(row);
  for (const auto& op : step.ops) tracer.Follow(*op);
  std::optional<bool> verdict;
  for (const Var* result : results) {
    const ValueInfo* value = tracer.Find(result);
    if (value != nullptr && HasTracer(*value))
      verdict = verdict.value_or(true) && value->shape[0] == kTracerSize &&
                std::ranges::count(value->shape, kTracerSize) == 1;
  }
  return verdict;
}

}  // namespace oarlock
