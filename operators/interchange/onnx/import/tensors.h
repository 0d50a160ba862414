// Reads ONNX's tensors and types. float16 and bfloat16 widen to float32.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "executor/convert/onnx/onnx.pb.h"
#include "framework/tensor.h"

namespace oarlock::onnx::importing {

// NumPy's name, as "float16".
std::string ElementName(int64_t element_type);
std::optional<DType> FindDType(int64_t element_type);
// Fails for a type that Oarlock lacks.
DType DTypeFor(int64_t element_type);

// External data must lie in the folder of `model_file`, or below it.
Tensor ReadTensor(const proto::Tensor& source, const std::filesystem::path& model_file);

}  // namespace oarlock::onnx::importing
