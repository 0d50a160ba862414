#include "operators/cuda/recipe.h"

#include <algorithm>
#include <utility>

#include "framework/place.h"
#include "framework/program/handles.h"
#include "framework/registry.h"
#include "operators/cuda/fused.h"

namespace oarlock::cuda {

Operand Recipe::Temporary(DType dtype, const Shape& shape) {
  Operand operand{kWorkspace, shape.Count(), dtype, Layout::Dense(shape)};
  operand.layout.offset = workspace_bytes / ItemSize(dtype);
  workspace_bytes += RoundUp(shape.Count() * ItemSize(dtype), kAlignment);
  return operand;
}

void Recipe::ForEach(int64_t count, const std::string& function, Words words) {
  if (count == 0) return;
  words.emplace_back(count);
  commands.emplace_back(
      MakeLaunch(Str("const i64 i = i64{blockIdx.x} * kThreads + threadIdx.x;\nif (i < a.words[",
                     words.size() - 1, "]) ", function, "(i, Words{a.words});\n"),
                 CeilDiv(count, kThreads), words));
}

void Recipe::Copy(const Operand& from, const Operand& to) {
  if (to.size() > 0) AddFused(*this, {{&*ops::kCopy, {}, {from}, {to}}}, 0);
}

void Recipe::Clear(const Operand& dense) {
  ForEach(dense.size(), Str("Zero<", DeviceType(dense.dtype), ">"), {dense});
}

Operand Recipe::Dense(const Operand& operand) {
  if (operand.layout.IsDense()) return operand;
  Operand copy = Temporary(operand.dtype, operand.shape());
  Copy(operand, copy);
  return copy;
}

std::string_view DeviceType(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return "bool";
    case DType::kInt32:
      return "int";
    case DType::kInt64:
      return "i64";
    case DType::kUInt8:
      return "u8";
    case DType::kFloat32:
      return "float";
    case DType::kFloat64:
      return "double";
    case DType::kInt8:
      return "i8";
    case DType::kInt16:
      return "short";
    case DType::kFloat16:
      return "f16";
    case DType::kBFloat16:
      return "bf16";
  }
  __builtin_unreachable();
}

// Once a kernel has reported a failure, every later kernel returns at once. That is what leaves the
// weights unchanged by a failed run.
Launch MakeLaunch(const std::string& body, int64_t blocks, Words words,
                  const std::string& functions) {
  if (blocks > std::numeric_limits<int32_t>::max())
    Fail(ErrorKind::kUnsupported, "a tensor is too large for one CUDA kernel");
  return {Str("#include \"windows.cuh\"\n", functions,
              "extern \"C\" __global__ void __launch_bounds__(kThreads)\n"
              "run(const __grid_constant__ Arguments<",
              words.size(), "> a) {\nif (a.failure->kernel != 0) return;\n", body, "}\n"),
          blocks, std::move(words)};
}

const std::vector<DeviceHeader>& DeviceHeaders() {
  static const std::vector<DeviceHeader> headers = {
#include "cuda_device_headers.inc"
  };
  return headers;
}

}  // namespace oarlock::cuda
