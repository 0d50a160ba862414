#include "framework/program/kernel.h"

#include <algorithm>

#include "framework/platform/float_mode.h"
#include "framework/program/handles.h"
#include "framework/program/reference_kernel.h"
#include "framework/program/scheduling_costs.h"
#include "framework/program/undo_log.h"
#include "framework/registry.h"

namespace oarlock {
namespace {

std::unique_ptr<Kernel> TunedOrReference(const PrimitiveCall& call) {
  const auto tuned = call.def->kernels.find(Device::kCpu);
  const bool plain = call.def->reference && call.isa == Isa::kReference;
  if (tuned != call.def->kernels.end() && !plain) {
    if (auto kernel = tuned->second(call)) return kernel;
  }
  return MakeReferenceKernel(call);
}

// For an op with aliases. It copies each such input to its output, unless the plan has given them
// the same memory, and then runs the op's kernel in place.
class InPlaceKernel final : public Kernel {
 public:
  explicit InPlaceKernel(const PrimitiveCall& call) : call_(call) {
    PrimitiveCall in_place = call;
    for (const auto& [output, input, rows] : call.def->aliases) {
      const Operand& to = call.outputs[output];
      in_place.inputs[input] = to;
      copies_.push_back(
          to.size() == 0
              ? nullptr
              : MakeKernel({&*ops::kCopy, {}, {call.inputs[input]}, {to}, false, call.isa}));
    }
    kernel_ = TunedOrReference(in_place);
    needs_ = kernel_->needs();
    needs_.updates_rows = true;
    for (size_t i = 0; i < copies_.size(); ++i) {
      const Alias& alias = call.def->aliases[i];
      const Kernel* const copy = copies_[i].get();
      needs_.updates_rows &= alias.rows.has_value();
      if (copy == nullptr) continue;
      needs_.scratch_bytes = std::max(needs_.scratch_bytes, copy->needs().scratch_bytes);
      needs_.workspace_bytes = std::max(needs_.workspace_bytes, copy->needs().workspace_bytes);
      if (!CanShare(alias)) needs_.nanoseconds += copy->needs().nanoseconds;
      needs_.uses_threads |= copy->needs().uses_threads;
    }
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    for (size_t i = 0; i < copies_.size(); ++i) {
      const auto& [output, input, rows] = call_.def->aliases[i];
      if (copies_[i] == nullptr) continue;
      if (buffers[call_.inputs[input].buffer] != buffers[call_.outputs[output].buffer]) {
        copies_[i]->Run(buffers, context);
      } else if (context.undo != nullptr && rows) {
        SaveRows(call_.outputs[output], call_.inputs[*rows], buffers, *context.undo);
      }
    }
    kernel_->Run(buffers, context);
  }

  bool CanOverwrite(int read, int written) const override {
    return std::ranges::count(call_.inputs, read, &Operand::buffer) == 1 &&
           std::ranges::any_of(call_.def->aliases, [&](const Alias& alias) {
             return call_.inputs[alias.input].buffer == read &&
                    call_.outputs[alias.output].buffer == written && CanShare(alias);
           });
  }

 private:
  // Whether the layouts let the input and the output have the same memory.
  bool CanShare(const Alias& alias) const {
    const Operand& from = call_.inputs[alias.input];
    const Operand& to = call_.outputs[alias.output];
    return from.layout.IsDense() && from.size() == from.buffer_size && to.size() == to.buffer_size;
  }

  static void SaveRows(const Operand& table, const Operand& indices, const Buffers& buffers,
                       UndoLog& undo) {
    const int64_t rows = table.shape()[0];
    const int64_t bytes = table.size() / rows * ItemSize(table.dtype);
    for (int64_t i = 0, count = indices.size(); i < count; ++i) {
      const int64_t row = buffers.Get<int64_t>(indices)[indices.layout.Locate(i)];
      if (row >= 0 && row < rows) undo.Save(buffers[table.buffer], row * bytes, bytes);
    }
  }

  PrimitiveCall call_;
  std::vector<std::unique_ptr<Kernel>> copies_;  // For each alias. Null if it has no elements.
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace

int64_t KernelContext::TasksFor(double nanoseconds, int64_t pieces) const {
  if (nanoseconds < scheduling::kWorthSplittingNanoseconds) return 1;
  auto tasks = static_cast<int64_t>(nanoseconds / (scheduling::kWorthSplittingNanoseconds / 2));
  tasks = threads == 1 ? 1 : std::min(tasks, threads * scheduling::kTasksPerThread);
  if (tasks > threads) tasks -= tasks % threads;
  tasks = std::max(tasks, static_cast<int64_t>(nanoseconds / scheduling::kLongestTaskNanoseconds));
  return std::clamp<int64_t>(tasks, 1, std::max<int64_t>(pieces, 1));
}

void KernelContext::Distribute(int64_t count, const void* closure, TaskFunction function) {
  for (int64_t index = 0; index < count; ++index) function(closure, index, *this);
}

std::unique_ptr<Kernel> MakeKernel(const PrimitiveCall& call) {
  return call.def->aliases.empty() ? TunedOrReference(call) : std::make_unique<InPlaceKernel>(call);
}

void RunAlone(const Kernel& kernel, std::span<std::byte* const> buffers, bool flushes) {
  std::vector<Address> addresses(buffers.size());
  for (int i = 0; i < std::ssize(addresses); ++i) addresses[i].slot = i;
  const int64_t scratch_bytes = RoundUp(kernel.needs().scratch_bytes, kAlignment);
  const auto memory = Allocate(scratch_bytes + kernel.needs().workspace_bytes);
  KernelContext context;
  context.scratch = memory.get();
  context.workspace = memory.get() + scratch_bytes;
  const FloatMode mode(FloatMode::Of(flushes));
  kernel.Run({buffers.data(), addresses.data()}, context);
}

}  // namespace oarlock
