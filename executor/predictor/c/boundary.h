// What every function of the C API does at the boundary: check pointers, and stop exceptions.
#pragma once

#include <string>
#include <vector>

#include "executor/predictor/c/oarlock.h"
#include "executor/predictor/handle.h"
#include "framework/place.h"

struct OAR_Tensor {
  oarlock::inference::TensorHandle handle;
};

namespace oarlock::c {

// The status of the exception that is being handled, whose message it keeps for this thread.
OAR_Status Report(const char* function) noexcept;

template <class Work>
OAR_Status Guard(const char* function, const Work& work) noexcept {
  try {
    work();
    return OAR_OK;
  } catch (...) {
    return Report(function);
  }
}

template <class T>
T* NotNull(T* pointer, const char* argument) {
  Require(pointer != nullptr, "'", argument, "' is a null pointer");
  return pointer;
}

// Sets `*result` to a new object made from `make()`, or to null if that fails.
template <class T, class Make>
OAR_Status Create(const char* function, T** result, const Make& make) noexcept {
  return Guard(function, [&] {
    Require(result != nullptr, "the place for the result is a null pointer");
    *result = nullptr;
    *result = new T{make()};
  });
}

DType ToDType(OAR_DataType type);
OAR_DataType FromDType(DType dtype);
Place ToGpu(int32_t device_id);
int64_t ToLength(size_t length);
Shape ToShape(const int64_t* shape, size_t rank);
std::vector<std::string> ToNames(const char* const* names, size_t count, const char* argument);
// `kind` is "input" or "output".
const char* NameAt(const std::vector<std::string>& names, size_t index, const char* kind);

}  // namespace oarlock::c
