// Primitives that use the run's store; see framework/run_store.h. Only lowerings write them, so
// they are not in the registry.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "framework/registry.h"
#include "framework/run_store.h"

namespace oarlock {

// `inputs` are copies. `output` is uninitialised, and borrows the plan's memory.
using StoreFunction = std::function<void(std::vector<Tensor> inputs, const Tensor& output,
                                         const Attrs& attrs, RunStore& store)>;

// Makes a kernel that, unlike others, is free to allocate. `nanoseconds` is an estimate of its
// time.
KernelFactory StoreKernel(StoreFunction function, double nanoseconds = 0);

// The sizes of all tensors under `key`, one after another. They must have these ranks.
Value StoredSizes(Value key, const Ints& ranks);

// One of the tensors under `key`. It must have this type and these sizes.
Value Stored(Value key, int64_t index, DType dtype, Value sizes);

}  // namespace oarlock
