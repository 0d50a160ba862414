#include "operators/quantized/compressed_product.h"

#include <algorithm>
#include <utility>

#include "operators/cpu/quantized/compressed_kernel.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// (x, codes) or (x, codes, scales, zeros)
ValueInfo CompressedProductType(Inputs in, const Attrs& attrs) {
  Shape shape = in[0].shape();
  Require(Compatible(shape.back(), attrs.Int("depth")), "the inner sizes differ");
  shape.back() = attrs.Int("columns");
  return {{DType::kFloat32, shape}};
}

const OpDef kCompressedProduct =
    Primitive("compressed_product", CompressedProductType)
        .Arity(2, 4)
        .Attr("depth", 0)
        .Attr("columns", 0)
        .Attr("bits", 16)
        .Attr("rounds", false)
        .Traits(kCostly | kDenseInputs | kFlushes | kTakesStorageTypes)
        .Kernel(Device::kCpu,
                [](const PrimitiveCall& call) { return cpu::MakeCompressedKernel(call, {}); })
        .def();

// `matrix` is a layout of [rows, columns] over `from`.
Tensor InPanels(DType dtype, const std::byte* from, const Layout& matrix) {
  constexpr int64_t kColumns = CompressedMatrix::kColumns;
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  Tensor panels({dtype, {CeilDiv(columns, kColumns), rows, kColumns}});
  std::ranges::fill(panels.bytes(), std::byte{0});
  for (int64_t column = 0; column < columns; column += kColumns) {
    const Shape shape = {rows, std::min(kColumns, columns - column)};
    CopyStrided(dtype, from, {shape, matrix.strides, column * matrix.strides[1]}, panels.data(),
                {shape, {kColumns, 1}, column * rows});
  }
  return panels;
}

// Each row of `source` becomes a column of elements of this type.
Tensor RowsInPanels(DType dtype, const Tensor& source) {
  const int64_t columns = source.shape()[0];
  const int64_t rows = source.type().Bytes() / ItemSize(dtype) / columns;
  return InPanels(dtype, source.data(), {{rows, columns}, {1, rows}});
}

}  // namespace

CompressedMatrix::CompressedMatrix(const PrimitiveCall& call)
    : dtype(call.inputs[1].dtype),
      bits(call.attrs.Int("bits")),
      depth(call.attrs.Int("depth")),
      code_rows(call.inputs[1].shape()[1]) {
  if (call.inputs.size() == 2) return;
  blocks = call.inputs[2].shape()[1];
  block_size = code_rows * 32 / bits / blocks;
  has_one_zero = call.inputs[3].size() == 1;
}

bool IsCompressedProduct(const OpDef* def) { return def == &kCompressedProduct; }

CompressedWeights CompressedWeights::OfHalves(const Tensor& halves, bool transposed) {
  const Shape& shape = halves.shape();
  const Tensor panels = transposed ? RowsInPanels(halves.dtype(), halves)
                                   : InPanels(halves.dtype(), halves.data(), Layout::Dense(shape));
  return {{panels}, {{"depth", shape[transposed ? 1 : 0]}, {"columns", shape[transposed ? 0 : 1]}}};
}

CompressedWeights CompressedWeights::OfBlocks(const Tensor& codes, const Tensor& scales,
                                              const Tensor& zeros, int64_t bits, int64_t depth) {
  Tensor floats({DType::kFloat32, zeros.shape()});
  for (int64_t i = 0; i < zeros.size(); ++i) floats.elements<float>()[i] = zeros.At<float>(i);
  return {{RowsInPanels(DType::kInt32, codes), RowsInPanels(DType::kFloat32, scales),
           floats.shape().empty() ? floats : RowsInPanels(DType::kFloat32, floats)},
          {{"depth", depth}, {"columns", codes.shape()[0]}, {"bits", bits}}};
}

Value CompressedWeights::Multiply(Value x, bool rounds) const {
  Values inputs = {x};
  for (const Tensor& constant : constants) inputs.push_back(x.builder().Constant(constant));
  return x.builder().Emit(kCompressedProduct, inputs, Attrs(attrs).Set("rounds", rounds)).front();
}

}  // namespace oarlock
