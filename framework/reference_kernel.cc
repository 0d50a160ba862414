#include "framework/reference_kernel.h"

#include <memory>
#include <utility>

#include "framework/place.h"
#include "framework/registry.h"

namespace oarlock {
namespace {

constexpr double kNanosecondsPerElement = 0.5;

class ReferenceKernel final : public Kernel {
 public:
  explicit ReferenceKernel(PrimitiveCall call) : call_(std::move(call)) {
    needs_.workspace_bytes = RoundUp(std::ssize(call_.inputs) * sizeof(DenseArray), kAlignment);
    for (const Operand& input : call_.inputs) stages_.push_back(MakeStage(input));
    stages_.push_back(MakeStage(call_.output));
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    auto* inputs = reinterpret_cast<DenseArray*>(context.workspace);
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      const Operand& input = call_.inputs[i];
      std::construct_at(inputs + i, Array(input, stages_[i], buffers, context));
      if (stages_[i].needed) {
        CopyStrided(input.dtype, buffers[input.buffer], input.layout, inputs[i].bytes,
                    stages_[i].dense);
      }
    }
    const Operand& result = call_.output;
    const DenseArray output = Array(result, stages_.back(), buffers, context);
    call_.def->reference({inputs, call_.inputs.size()}, output, call_.attrs);
    if (stages_.back().needed) {
      CopyStrided(result.dtype, output.bytes, stages_.back().dense, buffers[result.buffer],
                  result.layout);
    }
  }

 private:
  // The dense stand-in, in the workspace, of an operand that is not dense itself.
  struct Stage {
    bool needed;
    int64_t offset;
    Layout dense;
  };

  Stage MakeStage(const Operand& operand) {
    Stage stage{!operand.layout.IsDense(), needs_.workspace_bytes, Layout::Dense(operand.shape())};
    if (stage.needed) {
      needs_.workspace_bytes += RoundUp(operand.size() * ItemSize(operand.dtype), kAlignment);
    }
    needs_.nanoseconds += kNanosecondsPerElement * static_cast<double>(operand.size());
    return stage;
  }

  static DenseArray Array(const Operand& operand, const Stage& stage, const Buffers& buffers,
                          const KernelContext& context) {
    std::byte* bytes =
        stage.needed ? context.workspace + stage.offset
                     : buffers[operand.buffer] + operand.layout.offset * ItemSize(operand.dtype);
    return {operand.dtype, &operand.shape(), operand.size(), bytes};
  }

  PrimitiveCall call_;
  std::vector<Stage> stages_;
};

}  // namespace

std::unique_ptr<Kernel> MakeReferenceKernel(const PrimitiveCall& call) {
  if (!call.def->reference) Fail(ErrorKind::kState, call.def->name, " has no kernel");
  return std::make_unique<ReferenceKernel>(call);
}

}  // namespace oarlock
