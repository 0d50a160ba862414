#include "operators/math/panels.h"

#include <algorithm>
#include <utility>

#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

ValueInfo MatrixOfPanelsType(Inputs in, const Attrs& attrs) {
  Shape shape = {attrs.Int("rows"), attrs.Int("columns")};
  if (attrs.Bool("transposed")) std::swap(shape[0], shape[1]);
  return {{in[0].dtype(), shape}};
}

void CopyFromPanels(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const int64_t height = (*in[0].shape)[1];
  const int64_t width = (*in[0].shape)[2];
  const int64_t rows = attrs.Int("rows");
  const int64_t columns = attrs.Int("columns");
  const Layout matrix = attrs.Bool("transposed") ? Layout{{rows, columns}, {1, rows}}
                                                 : Layout::Dense({rows, columns});
  for (int64_t column = 0; column < columns; column += width) {
    const Shape used = {rows, std::min(width, columns - column)};
    CopyStrided(out.dtype, in[0].data<std::byte>(), {used, {width, 1}, column * height},
                out.data<std::byte>(), {used, matrix.strides, column * matrix.strides[1]});
  }
}

}  // namespace

const OpDef& FromPanels() {
  static const OpDef def = Primitive("from_panels", MatrixOfPanelsType)
                               .Attr("rows", 0)
                               .Attr("columns", 0)
                               .Attr("transposed", false)
                               .Reference(CopyFromPanels)
                               .def();
  return def;
}

Value GatherColumns(Value panels, const Attrs& attrs, Value indices) {
  const int64_t height = panels.shape()[1];
  const int64_t width = panels.shape()[2];
  const int64_t size = panels.shape().Count();
  const Value tops = indices + FloorDivide(indices, width) * ((height - 1) * width);
  const Value below = indices < attrs.Int("columns");
  const Value valid = below & (indices >= 0);
  const Value starts = Unsqueeze(Where(valid, tops, size), {indices.rank()});
  const Value elements = starts + Iota(panels, attrs.Int("rows")) * width;
  return Call("gather", {Reshape(panels, {size}), elements});
}

}  // namespace oarlock
