// cuBLAS is column-major, so it sees a row-major matrix as its transpose. c = a b is therefore
// issued as c' = b' a'.
#include "operators/cuda/product.h"

#include <optional>

namespace oarlock::cuda {
namespace {

constexpr int64_t kLargestInt = std::numeric_limits<int32_t>::max();

// Describes the transpose of each matrix of the operand to cuBLAS, or returns nothing if cuBLAS
// cannot read the operand in place.
std::optional<Gemm::Matrix> Transposed(const Operand& x) {
  const int rank = x.layout.rank();
  const Layout batches = x.layout.Collapse(0, rank - 2);
  const int64_t batch_stride = batches.rank() == 0 ? 0 : batches.strides[0];
  // The cuBLAS manual does not allow the matrices of a batch to share memory.
  if (batches.rank() > 1 || (batches.rank() == 1 && batch_stride <= 0)) return std::nullopt;
  for (const int along : {rank - 1, rank - 2}) {
    const int across = 2 * rank - 3 - along;
    const int64_t length = x.shape()[along];
    const int64_t leading = x.shape()[across] == 1 ? length : x.layout.strides[across];
    if ((length == 1 || x.layout.strides[along] == 1) && leading >= length &&
        leading <= kLargestInt)
      return Gemm::Matrix{x, along == rank - 2, leading, batch_stride};
  }
  return std::nullopt;
}

Gemm::Matrix AsInput(Recipe& recipe, const Operand& x) {
  const std::optional<Gemm::Matrix> direct = Transposed(x);
  return direct ? *direct : Transposed(recipe.Dense(x)).value();
}

}  // namespace

void AddProduct(Recipe& recipe, const PrimitiveCall& call) {
  const Shape& shape = call.output().shape();
  const int rank = shape.rank();
  const Ints sizes = {shape[rank - 1], shape[rank - 2], call.inputs[0].shape().back(),
                      shape.Count(0, rank - 2)};
  for (const int64_t size : sizes) {
    if (size > kLargestInt) Fail(ErrorKind::kUnsupported, "cuBLAS takes no size of ", size);
  }
  const std::optional<Gemm::Matrix> direct = Transposed(call.output());
  const bool needs_copy = !direct || direct->transposed || sizes[2] == 0;
  const Operand c = needs_copy ? recipe.Temporary(call.output().dtype, shape) : call.output();
  if (sizes[2] == 0) {
    recipe.Clear(c);
  } else {
    const Gemm gemm = {c.dtype,
                       sizes[0],
                       sizes[1],
                       sizes[2],
                       sizes[3],
                       AsInput(recipe, call.inputs[1]),
                       AsInput(recipe, call.inputs[0]),
                       Transposed(c).value()};
    recipe.commands.emplace_back(gemm);
  }
  if (needs_copy) recipe.Copy(c, call.output());
}

}  // namespace oarlock::cuda
