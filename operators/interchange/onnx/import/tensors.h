// Reads ONNX's tensors and types.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "framework/tensor.h"
#include "operators/interchange/onnx/onnx.pb.h"

namespace oarlock::onnx::importing {

class ModelFile;

inline constexpr int kFloat16 = 10;
inline constexpr int kBFloat16 = 16;

constexpr bool IsNarrow(int64_t element_type) {
  return element_type == kFloat16 || element_type == kBFloat16;
}

constexpr DType NarrowDType(int64_t element_type) {
  return element_type == kFloat16 ? DType::kFloat16 : DType::kBFloat16;
}

// NumPy's name, as "float16".
std::string ElementName(int64_t element_type);
// The type that a value has in the program. For float16 and bfloat16 that is float32: only weights
// keep those types.
std::optional<DType> FindDType(int64_t element_type);
// Fails for a type that Oarlock lacks.
DType DTypeFor(int64_t element_type);
// The same, but it also gives the wider types of code_types.h.
DType HoldingDType(int64_t element_type);

// `source` is a part of `model`. External data must lie in the model's folder or below it, so a
// model in memory can have none.
Tensor ReadTensor(const proto::Tensor& source, const ModelFile& model);
// The file that a tensor's `location` names. Fails unless that is one of the model's own.
std::filesystem::path DataFile(const std::string& location,
                               const std::filesystem::path& model_file);
// The file that holds the tensor's data, unless the model's own does.
std::optional<std::filesystem::path> ExternalFile(const proto::Tensor& source,
                                                  const std::filesystem::path& model_file);

}  // namespace oarlock::onnx::importing
