#include "executor/cuda/recipe_kernel.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "executor/runtime/block_executor.h"
#include "framework/log.h"
#include "framework/platform/fork.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "framework/registry.h"
#include "operators/cpu/fused/tile_kernel.h"

namespace oarlock::cuda {
namespace {

// cuDNN's fastest kernels read this many bytes at once.
constexpr int64_t kCudnnAlignment = 16;

template <class... Visitors>
struct Overloaded : Visitors... {
  using Visitors::operator()...;
};
template <class... Visitors>
Overloaded(Visitors...) -> Overloaded<Visitors...>;

double Flops(const PrimitiveCall& call) {
  if (const auto convolution = ConvolutionOf(call)) return convolution->Flops();
  const int64_t each = call.def == ops::kProduct ? 2 * call.inputs[0].shape().back() : 1;
  return static_cast<double>(call.output().size()) * static_cast<double>(each);
}

}  // namespace

RecipeKernel::RecipeKernel(Recipe recipe, const Group& group)
    : recipe_(std::move(recipe)), calls_(group.calls), source_(group.sources.front()) {
  needs_.workspace_bytes = recipe_.workspace_bytes;
  needs_.ignores_failure = !std::ranges::all_of(recipe_.commands, [](const Command& command) {
    return std::holds_alternative<Launch>(command);
  });
  double bytes = 0;
  for (const PrimitiveCall& call : calls_) {
    needs_.flops += Flops(call);
    for (const Operand* x : {&call.inputs.front(), &call.output()})
      bytes += x->buffer < 0 ? 0 : static_cast<double>(x->size() * ItemSize(x->dtype));
  }
  needs_.nanoseconds =
      frozen::kGpuLaunchNanoseconds * static_cast<double>(recipe_.commands.size()) +
      needs_.flops / frozen::kGpuFlopsPerNanosecond + bytes / frozen::kGpuBytesPerNanosecond;
}

CUfunction RecipeKernel::FunctionOf(const Launch& launch, CudaStream& stream) const {
  const std::pair<const Launch*, const Gpu*> key = {&launch, &stream.gpu()};
  {
    const auto lock = LockTables();
    if (const auto found = functions_.find(key); found != functions_.end()) return found->second;
  }
  CUfunction function = stream.gpu().Function(launch.source);  // It may take seconds.
  const auto lock = LockTables();
  return functions_[key] = function;
}

// Whether cuDNN can run all of the recipe's cuDNN commands. If `buffers` is null, their addresses
// are assumed to be aligned.
bool RecipeKernel::SuitsCudnn(CudaStream& stream, const Buffers* buffers,
                              std::byte* workspace) const {
  const auto aligned = [&](const Word& word) {
    return buffers == nullptr ||
           OnDevice(AddressOf(word, *buffers, workspace)) % kCudnnAlignment == 0;
  };
  return std::ranges::all_of(recipe_.commands, [&](const Command& command) {
    const auto* const call = std::get_if<CudnnConvolution>(&command);
    return call == nullptr || (aligned(call->x) && aligned(call->w) && aligned(call->y) &&
                               stream.cudnn().HasAlgorithm(*call, stream.settings.cudnn));
  });
}

void RecipeKernel::Prepare(CudaStream& stream) const {
  for (const Command& command :
       SuitsCudnn(stream, nullptr, nullptr) ? recipe_.commands : recipe_.without_cudnn) {
    if (const auto* const launch = std::get_if<Launch>(&command)) FunctionOf(*launch, stream);
    if (std::holds_alternative<Gemm>(command)) stream.cublas();
  }
}

void RecipeKernel::Run(const Buffers& buffers, KernelContext& context) const {
  const auto& own = static_cast<const RunContext&>(context);
  auto& stream = static_cast<CudaStream&>(*own.run.stream);
  const auto at = [&](const Word& word) { return AddressOf(word, buffers, context.workspace); };
  const Overloaded issue{
      [&](const Launch& launch) {
        // The layout must match Arguments in operators/cuda/device/prelude.cuh.
        SmallVector<int64_t, 128> arguments = {reinterpret_cast<int64_t>(stream.failure()),
                                               reinterpret_cast<int64_t>(this), own.step,
                                               own.segment_start};
        for (const Word& word : launch.words)
          arguments.push_back(word.buffer == kNoBuffer ? word.number
                                                       : reinterpret_cast<int64_t>(at(word)));
        void* parameter = arguments.data();
        NVIDIA_CALL(cuLaunchKernel, FunctionOf(launch, stream), launch.blocks, 1, 1, kThreads, 1, 1,
                    0, stream.handle(), &parameter, nullptr);
      },
      [&](const Gemm& gemm) {
        stream.cublas().Multiply(gemm, at(gemm.a.first), at(gemm.b.first), at(gemm.c.first),
                                 stream.settings.cublas_allow_tf32);
      },
      [&](const CudnnConvolution& call) {
        stream.cudnn().Convolve(call, stream.settings.cudnn, at(call.x), at(call.w), at(call.y),
                                at(call.workspace));
      }};
  const bool plain =
      recipe_.without_cudnn.empty() || SuitsCudnn(stream, &buffers, context.workspace);
  if (!plain && !logged_fallback_.test_and_set()) {
    static std::atomic_flag warned;
    LogLine(warned.test_and_set() ? LogLevel::kInfo : LogLevel::kWarning,
            "a convolution uses a slow kernel, since cuDNN has no algorithm for it or its memory "
            "is not aligned; it was built at ",
            source_->source);
  }
  for (const Command& command : plain ? recipe_.commands : recipe_.without_cudnn)
    std::visit(issue, command);
}

// The rule is that of a CPU tile program, except that the input of a reduction cannot be
// overwritten, since the kernel may do the reduction last.
bool RecipeKernel::CanOverwrite(int read, int written) const {
  const auto reduces = [&](const PrimitiveCall& call) {
    return call.def->Is(kReduction) && call.inputs[0].buffer == read;
  };
  return std::ranges::none_of(calls_, reduces) && cpu::CanOverwrite(calls_, read, written);
}

// Reproduces the error by running the reference kernel on valid indices, with the rejected index at
// its original position.
Error RecipeKernel::Reason(const Failure& failure) const {
  const PrimitiveCall& call = calls_.front();
  const Ints& allowed = call.attrs.Get<Ints>("allow");
  Ints indices(call.output().size(), allowed.empty() ? 0 : allowed.front());
  indices[failure.position] = failure.index;
  int64_t size = failure.size;
  const Shape scalar;
  const std::array inputs = {
      DenseArray{DType::kInt64, &call.output().shape(), call.output().size(),
                 reinterpret_cast<std::byte*>(indices.data())},
      DenseArray{DType::kInt64, &scalar, 1, reinterpret_cast<std::byte*>(&size)}};
  try {
    call.def->reference(inputs, std::span(inputs).first(1), call.attrs);
  } catch (const Error& reason) {
    return BlameStep(reason, *source_, failure.step, failure.segment_start);
  }
  return Blame({ErrorKind::kState, "the GPU rejected an index that is in range"}, *source_);
}

}  // namespace oarlock::cuda
