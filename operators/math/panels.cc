#include "operators/math/panels.h"

#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

ValueInfo MatrixOfPanelsType(Inputs in, const Attrs& attrs) {
  return {{in[0].dtype(), {attrs.Int("rows"), attrs.Int("columns")}}};
}

void CopyFromPanels(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const int64_t height = (*in[0].shape)[1];
  const int64_t width = (*in[0].shape)[2];
  const int64_t rows = attrs.Int("rows");
  const int64_t columns = attrs.Int("columns");
  VisitFloat(out.dtype, [&]<class T>(T) {
    for (int64_t column = 0; column < columns; column += width) {
      const int64_t used = std::min(width, columns - column);
      AsTable<T>(out, rows, columns).middleCols(column, used) =
          AsTable<T>(in[0], height, width, column / width).topLeftCorner(rows, used);
    }
  });
}

}  // namespace

const OpDef& FromPanels() {
  static const OpDef def = Primitive("from_panels", MatrixOfPanelsType)
                               .Attr("rows", 0)
                               .Attr("columns", 0)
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
