#include "executor/cuda/device_frame.h"

#include <utility>

#include "executor/cuda/recipe_kernel.h"
#include "executor/profiler.h"
#include "framework/log.h"
#include "framework/platform/fork.h"

namespace oarlock::cuda {
namespace {

struct GpuCopy final : DeviceCopy {
  GpuCopy(const Gpu& gpu, const Tensor& host) : gpu(gpu), memory(gpu.Upload(host)) {}
  void CopyTo(const Tensor& host) const override { gpu.Download(host, memory.get()); }

  const Gpu& gpu;
  std::shared_ptr<std::byte> memory;
};

void PrepareKernels(const BlockPlan& block, CudaStream& stream) {
  for (const Instruction& instruction : block.instructions) {
    if (const auto* kernel = dynamic_cast<const RecipeKernel*>(instruction.kernel))
      kernel->Prepare(stream);
    if (instruction.compiled->kind == Group::Kind::kLoop)
      PrepareKernels(*instruction.blocks.front(), stream);
  }
}

}  // namespace

DeviceFrame::DeviceFrame(std::shared_ptr<const Plan> given, CudaStream& stream)
    : Frame(std::move(given)), stream_(stream), bytes_(RoundUp(plan().frame_bytes(), kAlignment)) {
  for (const auto* bindings : {&plan().feeds, &plan().fetches, &plan().replaced}) {
    for (const Plan::Binding& binding : *bindings) {
      ports_.push_back({binding.slot, bytes_});
      bytes_ += RoundUp(binding.type.Bytes(), kAlignment);
    }
  }
  for (const Instruction& instruction : plan().root().plan().instructions) {
    const Kernel::Needs& needs = instruction.kernel->needs();
    pinned_bytes_ += needs.uploaded_bytes + needs.downloaded_bytes +
                     (needs.waits ? kAlignment * std::ssize(instruction.buffers) : 0);
  }
  pinned_bytes_ += bytes_ - plan().frame_bytes();
}

std::vector<std::shared_ptr<DeviceCopy>> DeviceFrame::BindCopies(Scope& scope) {
  const auto lock = LockTables();
  FindEntries(scope);
  std::vector<std::shared_ptr<DeviceCopy>> copies;
  copies.reserve(entries_.size());
  for (Scope::Entry* entry : entries_) {
    if (entry->copy == nullptr || &static_cast<GpuCopy&>(*entry->copy).gpu != &stream_.gpu()) {
      entry->Refresh();
      entry->copy = std::make_shared<GpuCopy>(stream_.gpu(), entry->tensor);
    }
    slots_[plan().held[copies.size()].slot] = static_cast<GpuCopy&>(*entry->copy).memory.get();
    copies.push_back(entry->copy);
  }
  return copies;
}

// A capture runs nothing, so if it fails the run can still be issued normally. It fails if, for
// example, another framework's thread synchronizes the whole GPU. The capture does not call the
// run's `poll`, since it holds a lock.
void DeviceFrame::TryCapture(const RunContext& context) {
  constexpr int kMostFailures = 3;
  if (failed_captures_ == kMostFailures) return;
  const std::function<void()> no_poll;
  RunState run(context.run, no_poll, &stream_);
  RunContext own(run, context.plan, 0, 1);
  try {
    graph_ = stream_.Capture([&] { plan().root().Run(slots_.data(), own); });
  } catch (const Error& reason) {
    LogLine(++failed_captures_ == kMostFailures ? LogLevel::kWarning : LogLevel::kInfo,
            "a plan runs without a CUDA graph: ", reason.what());
  }
}

void DeviceFrame::Issue(RunContext& context, bool may_capture) {
  const bool warm = last_slots_ == slots_ && last_settings_ == stream_.settings;
  if (!warm) graph_.reset();
  if (last_settings_ != stream_.settings) PrepareKernels(plan().root().plan(), stream_);
  may_capture &= warm && !plan().root().plan().needs.waits;
  // A graph is launched whole, so the run commits first. Commit may wait, which is not allowed
  // during a capture.
  if (may_capture) context.run.Commit();
  if (may_capture && graph_ == nullptr) TryCapture(context);
  if (may_capture && graph_ != nullptr) {
    return NVIDIA_CALL(cuGraphLaunch, graph_.get(), stream_.handle());
  }
  plan().root().Run(slots_.data(), context);
  last_slots_ = slots_;
  last_settings_ = stream_.settings;
}

std::vector<Tensor> DeviceFrame::Run(std::span<const Tensor* const> feeds, Scope& scope,
                                     std::byte* memory, const RunResources& resources,
                                     const std::function<void()>& poll, Profiler* profiler) {
  const Plan& plan = this->plan();
  const Gpu::Use use(stream_.gpu());
  const Flags flags = CurrentFlags();
  stream_.settings = {flags.cublas_allow_tf32, {flags.cudnn_deterministic, flags.cudnn_allow_tf32}};
  const auto copies = BindCopies(scope);
  slots_[0] = memory;
  for (const auto& [slot, offset] : ports_) slots_[slot] = memory + offset;
  for (size_t slot = 1; last_slots_.empty() && slot < slots_.size(); ++slot) {
    if (const Tensor& known = plan.root().plan().slots[slot]->known)
      slots_[slot] = stream_.Constant(known);
  }

  std::vector<Tensor> fetched;
  std::vector<Tensor> replaced;
  for (const Plan::Binding& binding : plan.fetches) fetched.emplace_back(binding.type);
  for (const Plan::Binding& binding : plan.replaced) replaced.emplace_back(binding.type);
  // Memory may run out, so nothing is allocated once the first persistable has been written.
  const std::vector<Scope::Entry*> targets = ReplacedEntries(scope);
  const auto download = [&](const std::vector<Plan::Binding>& bindings,
                            const std::vector<Tensor>& to) {
    for (size_t i = 0; i < to.size(); ++i)
      stream_.Download(to[i].data(), slots_[bindings[i].slot], to[i].type().Bytes());
  };
  try {
    // Pinning memory can fail, which must not happen once the weights have changed.
    stream_.Reserve(pinned_bytes_);
    for (size_t i = 0; i < feeds.size(); ++i)
      stream_.Upload(slots_[plan.feeds[i].slot], feeds[i]->data(), feeds[i]->type().Bytes());
    if (profiler != nullptr) profiler->BeginRun(shared_plan(), 1);
    RunState run(resources, poll, &stream_);
    const PlanState state{memory, 0, 1, profiler};
    RunContext context(run, state, 0, 1);
    Issue(context, flags.new_executor_use_cuda_graph && profiler == nullptr);
    run.Commit();
    download(plan.fetches, fetched);
    download(plan.replaced, replaced);
    stream_.Wait();
  } catch (const RejectedData& rejected) {
    stream_.Abandon();
    throw Error(rejected.kind, rejected.message);
  } catch (...) {
    stream_.Abandon();
    throw;
  }

  const auto lock = LockTables();
  for (size_t i = 0; i < replaced.size(); ++i) targets[i]->Replace(std::move(replaced[i]));
  for (const int index : plan.updated) {
    entries_[index]->set_at = 0;
    entries_[index]->copy_is_newer |= entries_[index]->copy == copies[index];
  }
  return fetched;
}

}  // namespace oarlock::cuda
