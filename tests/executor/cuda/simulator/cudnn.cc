// cuDNN's compute calls. The descriptors are the real library's, which needs no GPU for them: it
// checks each, and is asked for the strides and for the size of the output.
#include <cudnn.h>

#include <algorithm>
#include <array>

#include "tests/executor/cuda/simulator/simulator.h"

struct cudnnContext {
  CUstream stream = nullptr;
};

namespace simulator {
namespace {

using Four = std::array<int, 4>;

void Sure(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) Die(cudnnGetErrorString(status));
}

struct Array {
  Array(cudnnTensorDescriptor_t descriptor, const void* data) : data(const_cast<void*>(data)) {
    Sure(cudnnGetTensor4dDescriptor(descriptor, &type, sizes.data(), &sizes[1], &sizes[2],
                                    &sizes[3], strides.data(), &strides[1], &strides[2],
                                    &strides[3]));
  }
  Array(cudnnFilterDescriptor_t descriptor, const void* data) : data(const_cast<void*>(data)) {
    cudnnTensorFormat_t format = {};
    auto& [k, c, r, s] = sizes;
    Sure(cudnnGetFilter4dDescriptor(descriptor, &type, &format, &k, &c, &r, &s));
    strides =
        format == CUDNN_TENSOR_NHWC ? Four{r * s * c, 1, s * c, c} : Four{c * r * s, r * s, s, 1};
  }

  int64_t bytes() const {
    return int64_t{sizes[0]} * strides[0] * (type == CUDNN_DATA_FLOAT ? 4 : 8);
  }
  bool IsValid() const { return IsOnDevice(data, bytes()); }
  bool Holds(int h, int w) const { return h >= 0 && h < sizes[2] && w >= 0 && w < sizes[3]; }
  void Clear() const { std::fill_n(static_cast<char*>(data), bytes(), 0); }
  template <class T>
  T& At(int n, int c, int h, int w) const {
    return static_cast<T*>(data)[n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3]];
  }
  // Only a plain assignment is modelled.
  bool Assigns(const void* alpha, const void* beta) const {
    const auto read = [&](const void* x) {
      return type == CUDNN_DATA_FLOAT ? *static_cast<const float*>(x)
                                      : *static_cast<const double*>(x);
    };
    return read(alpha) == 1 && read(beta) == 0;
  }

  void* data;
  cudnnDataType_t type = {};
  Four sizes = {};
  Four strides = {};
};

struct Sliding {
  std::array<int, 2> padding = {}, strides = {}, dilations = {1, 1};

  int Source(int axis, int position, int tap) const {
    return position * strides[axis] + tap * dilations[axis] - padding[axis];
  }
};

template <class Visit>
void ForEachPixel(const Array& y, const Visit& visit) {
  for (int pixel = 0; pixel < y.sizes[0] * y.sizes[2] * y.sizes[3]; ++pixel) {
    for (int k = 0; k < y.sizes[1]; ++k)
      visit(pixel / y.sizes[3] / y.sizes[2], k, pixel / y.sizes[3] % y.sizes[2],
            pixel % y.sizes[3]);
  }
}

enum Result : uint8_t { kY, kX, kW };

// y[n, k, p, q] is the sum of x[n, first channel of k's group + c, h(p, r), w(q, s)] w[k, c, r, s].
template <class T, Result kResult>
void Correlate(const Array& x, const Array& w, const Array& y, const Sliding& sliding, int groups) {
  (kResult == kY ? y : kResult == kX ? x : w).Clear();
  ForEachPixel(y, [&](int n, int k, int p, int q) {
    const int first = k / (w.sizes[0] / groups) * w.sizes[1];
    T& out = y.At<T>(n, k, p, q);
    for (int tap = 0; tap < w.sizes[2] * w.sizes[3]; ++tap) {
      const int row = sliding.Source(0, p, tap / w.sizes[3]);
      const int column = sliding.Source(1, q, tap % w.sizes[3]);
      if (!x.Holds(row, column)) continue;
      T* const in = &x.At<T>(n, first, row, column);
      T* const weights = &w.At<T>(k, 0, tap / w.sizes[3], tap % w.sizes[3]);
      for (int c = 0; c < w.sizes[1]; ++c) {
        if (kResult == kY) out += in[c * x.strides[1]] * weights[c * w.strides[1]];
        if (kResult == kX) in[c * x.strides[1]] += out * weights[c * w.strides[1]];
        if (kResult == kW) weights[c * w.strides[1]] += out * in[c * x.strides[1]];
      }
    }
  });
}

// The heuristics offer one algorithm that is not deterministic, one that needs too much, and this.
constexpr int kGoodAlgorithm = 1;

template <class Perf>
cudnnStatus_t Offer(int room, int* count, Perf* results) {
  using Algorithm = decltype(Perf::algo);
  *count = Setting("ALGORITHMS", 1) != 0 ? std::min(room, 3) : 0;
  const Four order = {0, 2, kGoodAlgorithm};
  for (int i = 0; i < *count; ++i)
    results[i] = {.algo = static_cast<Algorithm>(order[i]),
                  .determinism = i == 0 ? CUDNN_NON_DETERMINISTIC : CUDNN_DETERMINISTIC};
  return *count > 0 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

// Like the real library's good engines, it needs as much as all three tensors.
cudnnStatus_t Measure(int algorithm, const Array& a, const Array& b, const Array& c,
                      size_t* bytes) {
  *bytes = algorithm == 2 ? int64_t{1} << 40 : a.bytes() + b.bytes() + c.bytes();
  return CUDNN_STATUS_SUCCESS;
}

template <Result kResult>
cudnnStatus_t Convolve(cudnnHandle_t handle, cudnnTensorDescriptor_t x_descriptor, const Array& x,
                       cudnnFilterDescriptor_t w_descriptor, const Array& w, const Array& y,
                       cudnnConvolutionDescriptor_t descriptor, int algorithm, void* workspace,
                       size_t bytes, const void* alpha, const void* beta) {
  Sliding s;
  cudnnConvolutionMode_t mode = {};
  cudnnDataType_t type = {};
  cudnnMathType_t math = {};
  int groups = 0;
  Four sizes = {};
  size_t needed = 0;
  Sure(cudnnGetConvolution2dDescriptor(descriptor, s.padding.data(), &s.padding[1],
                                       s.strides.data(), &s.strides[1], s.dilations.data(),
                                       &s.dilations[1], &mode, &type));
  Sure(cudnnGetConvolutionGroupCount(descriptor, &groups));
  Sure(cudnnGetConvolutionMathType(descriptor, &math));
  Sure(cudnnGetConvolution2dForwardOutputDim(descriptor, x_descriptor, w_descriptor, sizes.data(),
                                             &sizes[1], &sizes[2], &sizes[3]));
  Measure(algorithm, x, w, y, &needed);
  if (sizes != y.sizes || x.sizes[1] != w.sizes[1] * groups || mode != CUDNN_CROSS_CORRELATION ||
      type != x.type || type != w.type || type != y.type || !x.IsValid() || !w.IsValid() ||
      !y.IsValid() || !x.Assigns(alpha, beta) || bytes < needed ||
      !IsOnDevice(workspace, static_cast<int64_t>(bytes)))
    return CUDNN_STATUS_BAD_PARAM;
  if (HasFault("crash")) Die("a planted crash");
  Count("convolutions");
  Count("tf32 convolutions", type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH ? 1 : 0);
  Count("unordered convolutions", algorithm == 0 ? 1 : 0);
  const auto run = [=] {
    std::fill_n(static_cast<char*>(workspace), needed, -1);
    (type == CUDNN_DATA_FLOAT ? Correlate<float, kResult> : Correlate<double, kResult>)(x, w, y, s,
                                                                                        groups);
  };
  return Enqueue(handle->stream, run) ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_INITIALIZED;
}

}  // namespace
}  // namespace simulator

using namespace simulator;  // NOLINT(google-build-using-namespace): the API is outside it.
using Handle = cudnnHandle_t;
using Tensor = cudnnTensorDescriptor_t;
using Filter = cudnnFilterDescriptor_t;
using Convolution = cudnnConvolutionDescriptor_t;

size_t cudnnGetVersion() { return Setting("CUDNN", CUDNN_VERSION); }

cudnnStatus_t cudnnCreate(Handle* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(Handle handle) {
  RequireDriver();
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(Handle handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

#define DEFINE_CHOICE(Direction, Short, A, B, C)                                     \
  cudnnStatus_t cudnnGetConvolution##Direction##Algorithm_v7(                        \
      Handle, A, B, Convolution, C, int room, int* count,                            \
      cudnnConvolution##Short##AlgoPerf_t* results) {                                \
    return Offer(room, count, results);                                              \
  }                                                                                  \
  cudnnStatus_t cudnnGetConvolution##Direction##WorkspaceSize(                       \
      Handle, A a, B b, Convolution, C c, cudnnConvolution##Short##Algo_t algorithm, \
      size_t* bytes) {                                                               \
    return Measure(algorithm, {a, nullptr}, {b, nullptr}, {c, nullptr}, bytes);      \
  }

DEFINE_CHOICE(Forward, Fwd, Tensor, Filter, Tensor)
DEFINE_CHOICE(BackwardData, BwdData, Filter, Tensor, Tensor)
DEFINE_CHOICE(BackwardFilter, BwdFilter, Tensor, Tensor, Filter)

cudnnStatus_t cudnnConvolutionForward(Handle handle, const void* alpha, Tensor xd, const void* x,
                                      Filter wd, const void* w, Convolution c,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, Tensor yd, void* y) {
  return Convolve<kY>(handle, xd, {xd, x}, wd, {wd, w}, {yd, y}, c, algorithm, workspace, bytes,
                      alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardData(Handle handle, const void* alpha, Filter wd,
                                           const void* w, Tensor yd, const void* dy, Convolution c,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta, Tensor xd, void* dx) {
  return Convolve<kX>(handle, xd, {xd, dx}, wd, {wd, w}, {yd, dy}, c, algorithm, workspace, bytes,
                      alpha, beta);
}

cudnnStatus_t cudnnConvolutionBackwardFilter(Handle handle, const void* alpha, Tensor xd,
                                             const void* x, Tensor yd, const void* dy,
                                             Convolution c,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             Filter wd, void* dw) {
  return Convolve<kW>(handle, xd, {xd, x}, wd, {wd, dw}, {yd, dy}, c, algorithm, workspace, bytes,
                      alpha, beta);
}
