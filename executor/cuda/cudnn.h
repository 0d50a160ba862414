// A cuDNN handle on one stream, with the descriptors and algorithms that it has chosen.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <tuple>

#include "executor/cuda/nvidia.h"
#include "operators/cuda/recipe.h"

namespace oarlock::cuda {

// The calling thread must hold a Gpu::Use during every call, including the destructor.
class Cudnn {
 public:
  struct Rules {
    bool deterministic = true;
    bool allow_tf32 = false;

    auto operator<=>(const Rules&) const = default;
  };

  explicit Cudnn(CUstream stream);

  // Whether cuDNN has an algorithm for the call. The one used is the first in the ranking of
  // cuDNN's heuristics that obeys the rules and fits the workspace. Nothing is timed, so the choice
  // is the same in every run.
  bool HasAlgorithm(const CudnnConvolution& call, Rules rules) {
    return Find(call, rules).algorithm.has_value();
  }
  void Convolve(const CudnnConvolution& call, Rules rules, void* x, void* w, void* y,
                void* workspace);

 private:
  struct Described {
    std::shared_ptr<cudnnTensorStruct> x, y;
    std::shared_ptr<cudnnFilterStruct> w;
    std::shared_ptr<cudnnConvolutionStruct> convolution;
    std::optional<int> algorithm;
  };

  const Described& Find(const CudnnConvolution& call, Rules rules);
  std::optional<int> Choose(const CudnnConvolution& call, Rules rules, const Described& d) const;

  std::shared_ptr<cudnnContext> handle_;
  std::map<std::tuple<Descriptors, Convolution::Unknown, Rules>, Described> convolutions_;
};

}  // namespace oarlock::cuda
