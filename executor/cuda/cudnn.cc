#include "executor/cuda/cudnn.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

// A new cudnn<kind>Descriptor_t, in a shared_ptr.
#define NEW_DESCRIPTOR(kind)                                                \
  [] {                                                                      \
    cudnn##kind##Descriptor_t made = nullptr;                               \
    NVIDIA_CALL(cudnnCreate##kind##Descriptor, &made);                      \
    return std::shared_ptr<cudnn##kind##Struct>(made, [](auto* owned) {     \
      Release([&] { NVIDIA_CALL(cudnnDestroy##kind##Descriptor, owned); }); \
    });                                                                     \
  }()

namespace oarlock::cuda {
namespace {

// The descriptor cache is cleared at this size, so that ever-changing shapes do not fill the
// memory. That is safe, since cuDNN reads descriptors only during a call.
constexpr size_t kMostDescribed = 4096;

cudnnDataType_t TypeOf(const Descriptors& d) {
  struct {
    auto operator()(float) const { return CUDNN_DATA_FLOAT; }
    auto operator()(double) const { return CUDNN_DATA_DOUBLE; }
  } type;
  return VisitFloat(d.dtype, type);
}
cudnnTensorFormat_t FormatOf(const Descriptors& d) {
  return d.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW;
}

std::shared_ptr<cudnnTensorStruct> DescribeTensor(const Descriptors& d,
                                                  const std::array<int, 4>& sizes) {
  auto tensor = NEW_DESCRIPTOR(Tensor);
  NVIDIA_CALL(cudnnSetTensor4dDescriptor, tensor.get(), FormatOf(d), TypeOf(d), sizes[0], sizes[1],
              sizes[2], sizes[3]);
  return tensor;
}

// The address of 0 or 1 as cuDNN's alpha or beta, which must be in host memory and have the
// tensors' type.
const void* Factor(const Descriptors& d, int value) {
  return VisitFloat(d.dtype, [&]<class T>(T) -> const void* {
    static constexpr std::array<T, 2> kFactors = {0, 1};
    return &kFactors[value];
  });
}

// Returns the first algorithm that obeys the rules and needs at most `most_bytes` bytes of
// workspace. `list(capacity, &count, results)` gives cuDNN's ranking, and `measure(algorithm,
// &bytes)` an algorithm's workspace size.
template <class Result, class List, class Measure>
std::optional<int> FirstFit(Cudnn::Rules rules, int64_t most_bytes, const List& list,
                            const Measure& measure) {
  std::array<Result, 32> results;
  int count = 0;
  const cudnnStatus_t status = list(static_cast<int>(results.size()), &count, results.data());
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return std::nullopt;
  Check(status, "cuDNN's choice of a convolution algorithm");
  // The ranking includes tensor-core variants whatever the descriptor allows. Unless TF32 is
  // allowed, move those to the end.
  std::stable_partition(results.begin(), results.begin() + count, [&](const Result& result) {
    return rules.allow_tf32 || result.mathType == CUDNN_DEFAULT_MATH ||
           result.mathType == CUDNN_FMA_MATH;
  });
  for (const Result& result : std::span(results).first(count)) {
    size_t bytes = 0;
    if (result.status == CUDNN_STATUS_SUCCESS &&
        (!rules.deterministic || result.determinism == CUDNN_DETERMINISTIC) &&
        measure(result.algo, &bytes) == CUDNN_STATUS_SUCCESS &&
        std::cmp_less_equal(bytes, most_bytes))
      return result.algo;
  }
  return std::nullopt;
}

}  // namespace

Cudnn::Cudnn(CUstream stream) {
  if (const size_t version = NVIDIA_STATUS(cudnnGetVersion); version / 10000 != CUDNN_MAJOR)
    Fail(ErrorKind::kState, "the GPU needs cuDNN ", CUDNN_MAJOR,
         ", but the library has the version number ", version);
  cudnnHandle_t handle = nullptr;
  NVIDIA_CALL(cudnnCreate, &handle);
  handle_.reset(handle,
                [](cudnnHandle_t owned) { Release([&] { NVIDIA_CALL(cudnnDestroy, owned); }); });
  NVIDIA_CALL(cudnnSetStream, handle, stream);
}

const Cudnn::Described& Cudnn::Find(const CudnnConvolution& call, Rules rules) {
  const Descriptors& d = call.descriptors;
  const std::tuple key(d, call.unknown, rules);
  if (const auto found = convolutions_.find(key); found != convolutions_.end())
    return found->second;
  Described made = {DescribeTensor(d, d.x), DescribeTensor(d, d.y), NEW_DESCRIPTOR(Filter),
                    NEW_DESCRIPTOR(Convolution)};
  NVIDIA_CALL(cudnnSetFilter4dDescriptor, made.w.get(), TypeOf(d), FormatOf(d), d.w[0], d.w[1],
              d.w[2], d.w[3]);
  NVIDIA_CALL(cudnnSetConvolution2dDescriptor, made.convolution.get(), d.padding[0], d.padding[1],
              d.strides[0], d.strides[1], d.dilations[0], d.dilations[1], CUDNN_CROSS_CORRELATION,
              TypeOf(d));
  NVIDIA_CALL(cudnnSetConvolutionGroupCount, made.convolution.get(), d.groups);
  // cuDNN's default allows TF32.
  NVIDIA_CALL(cudnnSetConvolutionMathType, made.convolution.get(),
              rules.allow_tf32 || d.dtype != DType::kFloat32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH);
  made.algorithm = Choose(call, rules, made);
  if (convolutions_.size() >= kMostDescribed) convolutions_.clear();
  return convolutions_[key] = std::move(made);
}

std::optional<int> Cudnn::Choose(const CudnnConvolution& call, Rules rules,
                                 const Described& d) const {
  auto* const handle = handle_.get();
  auto* const x = d.x.get();
  auto* const w = d.w.get();
  auto* const y = d.y.get();
  auto* const c = d.convolution.get();
  switch (call.unknown) {
    case Convolution::kOutput:
      return FirstFit<cudnnConvolutionFwdAlgoPerf_t>(
          rules, call.workspace_bytes,
          [&](auto... rest) {
            return NVIDIA_STATUS(cudnnGetConvolutionForwardAlgorithm_v7, handle, x, w, c, y,
                                 rest...);
          },
          [&](auto... rest) {
            return NVIDIA_STATUS(cudnnGetConvolutionForwardWorkspaceSize, handle, x, w, c, y,
                                 rest...);
          });
    case Convolution::kInput:
      return FirstFit<cudnnConvolutionBwdDataAlgoPerf_t>(
          rules, call.workspace_bytes,
          [&](auto... rest) {
            return NVIDIA_STATUS(cudnnGetConvolutionBackwardDataAlgorithm_v7, handle, w, y, c, x,
                                 rest...);
          },
          [&](auto... rest) {
            return NVIDIA_STATUS(cudnnGetConvolutionBackwardDataWorkspaceSize, handle, w, y, c, x,
                                 rest...);
          });
    default:
      return FirstFit<cudnnConvolutionBwdFilterAlgoPerf_t>(
          rules, call.workspace_bytes,
          [&](auto... rest) {
            return NVIDIA_STATUS(cudnnGetConvolutionBackwardFilterAlgorithm_v7, handle, x, y, c, w,
                                 rest...);
          },
          [&](auto... rest) {
            return NVIDIA_STATUS(cudnnGetConvolutionBackwardFilterWorkspaceSize, handle, x, y, c, w,
                                 rest...);
          });
  }
}

void Cudnn::Convolve(const CudnnConvolution& call, Rules rules, void* x, void* w, void* y,
                     void* workspace) {
  const Described& d = Find(call, rules);
  const int algorithm = d.algorithm.value();
  const void* const one = Factor(call.descriptors, 1);
  const void* const zero = Factor(call.descriptors, 0);
  if (call.unknown == Convolution::kOutput) {
    NVIDIA_CALL(cudnnConvolutionForward, handle_.get(), one, d.x.get(), x, d.w.get(), w,
                d.convolution.get(), static_cast<cudnnConvolutionFwdAlgo_t>(algorithm), workspace,
                call.workspace_bytes, zero, d.y.get(), y);
  } else if (call.unknown == Convolution::kInput) {
    NVIDIA_CALL(cudnnConvolutionBackwardData, handle_.get(), one, d.w.get(), w, d.y.get(), y,
                d.convolution.get(), static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm),
                workspace, call.workspace_bytes, zero, d.x.get(), x);
  } else {
    NVIDIA_CALL(cudnnConvolutionBackwardFilter, handle_.get(), one, d.x.get(), x, d.y.get(), y,
                d.convolution.get(), static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm),
                workspace, call.workspace_bytes, zero, d.w.get(), w);
  }
}

}  // namespace oarlock::cuda

#undef NEW_DESCRIPTOR
