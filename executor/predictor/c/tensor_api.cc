// The C API's handles.
#include <algorithm>
#include <utility>

#include "executor/predictor/c/boundary.h"

namespace oarlock::c {
namespace {

inference::TensorHandle& Of(OAR_Tensor* tensor) { return NotNull(tensor, "tensor")->handle; }

const inference::TensorHandle& Of(const OAR_Tensor* tensor) {
  return NotNull(tensor, "tensor")->handle;
}

}  // namespace

extern "C" {

void OAR_TensorDestroy(OAR_Tensor* tensor) { delete tensor; }

OAR_Status OAR_TensorGetName(const OAR_Tensor* tensor, const char** name) {
  return Guard(__func__, [&] { *NotNull(name, "name") = Of(tensor).name().c_str(); });
}

OAR_Status OAR_TensorGetDataType(const OAR_Tensor* tensor, OAR_DataType* type) {
  return Guard(__func__, [&] { *NotNull(type, "type") = FromDType(Of(tensor).type()); });
}

OAR_Status OAR_TensorGetRank(const OAR_Tensor* tensor, size_t* rank) {
  return Guard(__func__, [&] { *NotNull(rank, "rank") = Of(tensor).shape().size(); });
}

OAR_Status OAR_TensorGetShape(const OAR_Tensor* tensor, int64_t* shape, size_t capacity) {
  return Guard(__func__, [&] {
    const Shape sizes = Of(tensor).shape();
    Require(capacity >= sizes.size(), "'", Of(tensor).name(), "' has the shape ", sizes,
            ", which needs room for ", sizes.size(), " sizes, not ", capacity);
    if (!sizes.empty()) std::ranges::copy(sizes, NotNull(shape, "shape"));
  });
}

OAR_Status OAR_TensorGetLength(const OAR_Tensor* tensor, size_t* length) {
  return Guard(__func__, [&] {
    const Shape sizes = Of(tensor).shape();
    if (!sizes.IsKnown()) {
      Fail(ErrorKind::kState, "'", Of(tensor).name(), "' has the shape ", sizes,
           ", and no length until a reshape or a run");
    }
    *NotNull(length, "length") = sizes.Count();
  });
}

OAR_Status OAR_TensorReshape(OAR_Tensor* tensor, const int64_t* shape, size_t rank) {
  return Guard(__func__, [&] { Of(tensor).Reshape(ToShape(shape, rank)); });
}

OAR_Status OAR_TensorCopyFromCpu(OAR_Tensor* tensor, OAR_DataType type, const void* data,
                                 size_t length) {
  return Guard(__func__, [&] { Of(tensor).CopyFromCpu(data, ToLength(length), ToDType(type)); });
}

OAR_Status OAR_TensorShareExternalData(OAR_Tensor* tensor, const int64_t* shape, size_t rank,
                                       OAR_DataType type, const void* data, size_t length) {
  return Guard(__func__, [&] {
    inference::TensorHandle& handle = Of(tensor);
    TensorType given{ToDType(type), ToShape(shape, rank)};
    Require(std::ranges::all_of(given.shape, [](int64_t size) { return size >= 0; }), "'",
            handle.name(), "' cannot have the shape ", given.shape, ": every size must be given");
    Require(ToLength(length) == given.shape.Count(), "'", handle.name(), "' was given the shape ",
            given.shape, ", so it takes ", given.shape.Count(), " elements, not ", length);
    handle.ShareExternalData(Tensor::Borrow(std::move(given), const_cast<void*>(data)));
  });
}

OAR_Status OAR_TensorCopyToCpu(const OAR_Tensor* tensor, OAR_DataType type, void* data,
                               size_t length) {
  return Guard(__func__, [&] { Of(tensor).CopyToCpu(data, ToLength(length), ToDType(type)); });
}

}  // extern "C"

}  // namespace oarlock::c
