#include "framework/program/reference_kernel.h"

#include <memory>
#include <utility>

#include "framework/place.h"
#include "framework/program/frozen_costs.h"
#include "framework/registry.h"

namespace oarlock {
namespace {

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(PrimitiveCall call) : call_(std::move(call)) {
    needs_.workspace_bytes =
        RoundUp((call_.inputs.size() + call_.outputs.size()) * sizeof(DenseArray), kAlignment);
    if (call_.isa != Isa::kReference && !call_.def->kernels.empty())
      needs_.fallback = "the reference kernel";
    for (const Operand& input : call_.inputs) copies_.push_back(PlanCopy(input));
    for (const Operand& output : call_.outputs) copies_.push_back(PlanCopy(output));
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    auto* const arrays = reinterpret_cast<DenseArray*>(context.workspace);
    const size_t inputs = call_.inputs.size();
    for (size_t i = 0; i < copies_.size(); ++i) {
      const Operand& operand = i < inputs ? call_.inputs[i] : call_.outputs[i - inputs];
      std::construct_at(arrays + i, Array(operand, copies_[i], buffers, context));
      if (i < inputs && copies_[i].needed)
        CopyStrided(operand.dtype, buffers[operand.buffer], operand.layout, arrays[i].bytes,
                    copies_[i].dense);
    }
    call_.def->reference({arrays, inputs}, {arrays + inputs, call_.outputs.size()}, call_.attrs);
    for (size_t i = inputs; i < copies_.size(); ++i) {
      const Operand& output = call_.outputs[i - inputs];
      if (copies_[i].needed)
        CopyStrided(output.dtype, arrays[i].bytes, copies_[i].dense, buffers[output.buffer],
                    output.layout);
    }
  }

 private:
  // A dense copy, in the workspace, of an operand whose own layout is not dense.
  struct DenseCopy {
    bool needed;
    int64_t offset;
    Layout dense;
  };

  DenseCopy PlanCopy(const Operand& operand) {
    DenseCopy copy{!operand.layout.IsDense(), needs_.workspace_bytes,
                   Layout::Dense(operand.shape())};
    if (copy.needed) {
      needs_.workspace_bytes += RoundUp(operand.size() * ItemSize(operand.dtype), kAlignment);
    }
    needs_.nanoseconds +=
        frozen::kReferenceElementNanoseconds * static_cast<double>(operand.size());
    return copy;
  }

  static DenseArray Array(const Operand& operand, const DenseCopy& copy, const Buffers& buffers,
                          const KernelContext& context) {
    std::byte* bytes =
        copy.needed ? context.workspace + copy.offset
                    : buffers[operand.buffer] + operand.layout.offset * ItemSize(operand.dtype);
    return {operand.dtype, &operand.shape(), operand.size(), bytes};
  }

  PrimitiveCall call_;
  std::vector<DenseCopy> copies_;
};

}  // namespace

std::unique_ptr<Kernel> MakeReferenceKernel(const PrimitiveCall& call) {
  if (!call.def->reference) Fail(ErrorKind::kState, call.def->name, " has no kernel");
  return std::make_unique<ReferenceKernel>(call);
}

}  // namespace oarlock
