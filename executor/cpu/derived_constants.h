// What plans compute from constants, shared by all plans of the process.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framework/tensor.h"

namespace oarlock {

// Returns the tensor that `compute` fills from `sources`. `key` is the cache key, and must
// describe everything else that the result depends on. While a copy of that tensor lives, asking
// again gives the same memory and computes nothing. Any thread may call this.
Tensor DerivedConstant(std::string key, const std::vector<Tensor>& sources, const TensorType& type,
                       const std::function<void(std::byte*)>& compute);

}  // namespace oarlock
