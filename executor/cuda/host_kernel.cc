#include "executor/cuda/host_kernel.h"

#include <optional>
#include <utility>

#include "executor/cuda/recipe_kernel.h"

namespace oarlock::cuda {
namespace {

class HostKernel final : public Kernel {
 public:
  explicit HostKernel(const Group& group) : inputs_(group.calls.front().inputs.size()) {
    PrimitiveCall call = group.calls.front();
    Recipe gather;
    for (const Operand& input : call.inputs) dense_.push_back(gather.Dense(input));
    Recipe spread = {.workspace_bytes = gather.workspace_bytes};
    for (const Operand& output : call.outputs) {
      dense_.push_back(output.layout.IsDense() ? output
                                               : spread.Temporary(output.dtype, output.shape()));
      if (dense_.back() != output) spread.Copy(dense_.back(), output);
    }
    needs_ = {.workspace_bytes = spread.workspace_bytes, .fallback = "the host", .waits = true};
    gather_.emplace(std::move(gather), group);
    spread_.emplace(std::move(spread), group);

    for (size_t i = 0; i < dense_.size(); ++i) {
      const bool is_input = i < inputs_;
      Operand& x = is_input ? call.inputs[i] : call.outputs[i - inputs_];
      x = {static_cast<int>(i), x.size(), x.dtype, Layout::Dense(x.shape())};
      addresses_.push_back({0, bytes_});
      bytes_ += RoundUp(Bytes(i), kAlignment);
      (is_input ? needs_.downloaded_bytes : needs_.uploaded_bytes) += Bytes(i);
    }
    kernel_ = MakeKernel(call);
    needs_.nanoseconds = kernel_->needs().nanoseconds;
    needs_.flops = kernel_->needs().flops;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    const auto& host = static_cast<const RunContext&>(context);
    Stream& stream = *host.run.stream;
    const int64_t scratch = RoundUp(kernel_->needs().scratch_bytes, kAlignment);
    const auto memory = Allocate(bytes_ + scratch + kernel_->needs().workspace_bytes);
    std::byte* const start = memory.get();
    const auto on_device = [&](size_t i) {
      return AddressOf(dense_[i], buffers, context.workspace);
    };

    gather_->Run(buffers, context);
    for (size_t i = 0; i < inputs_; ++i)
      stream.Download(start + addresses_[i].offset, on_device(i), Bytes(i));
    stream.Wait();
    const PlanState state = {start + bytes_, scratch, 1, nullptr};
    RunContext own(host.run, state, 0, 1);
    own.workspace = start + bytes_ + scratch;
    own.step = host.step;
    own.segment_start = host.segment_start;
    kernel_->Run({&start, addresses_.data()}, own);
    for (size_t i = inputs_; i < dense_.size(); ++i)
      stream.Upload(on_device(i), start + addresses_[i].offset, Bytes(i));
    spread_->Run(buffers, context);
  }

 private:
  int64_t Bytes(size_t i) const { return dense_[i].size() * ItemSize(dense_[i].dtype); }

  size_t inputs_;
  std::vector<Operand> dense_;  // On the device: the inputs, and then the outputs.
  std::optional<RecipeKernel> gather_;
  std::optional<RecipeKernel> spread_;
  std::unique_ptr<Kernel> kernel_;
  std::vector<Address> addresses_;  // Each operand's offset in a host block of `bytes_` bytes.
  int64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> MakeHostKernel(const Group& group) {
  return std::make_unique<HostKernel>(group);
}

}  // namespace oarlock::cuda
