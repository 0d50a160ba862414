// Concatenating tensors.
#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/checks.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

ValueInfo ConcatType(Inputs in, const Attrs& attrs) {
  Shape shape = in[0].shape();
  const int along = attrs.Axis("axis", shape.rank());
  for (const Value part : in.subspan(1)) {
    Require(part.rank() == shape.rank(), "the ranks differ");
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int64_t size = part.shape()[axis];
      if (axis == along) {
        shape[axis] =
            std::min(shape[axis], size) == kUnknownSize ? kUnknownSize : shape[axis] + size;
      } else {
        Require(Compatible(shape[axis], size), "the sizes of axis ", axis, " differ");
        shape[axis] = std::max(shape[axis], size);
      }
    }
  }
  return {{CommonType(in, Accepts::kAny), shape}};
}

// A plan does not call this: it has each part written, or copied, straight into its place.
void ConcatReference(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const int64_t rows = out.shape->Count(0, attrs.Axis("axis", out.shape->rank()));
  const int64_t item_size = ItemSize(out.dtype);
  int64_t column = 0;
  for (const DenseArray& part : in) {
    const int64_t width = part.size / rows * item_size;
    AsTable<uint8_t>(out, rows, out.size / rows * item_size).middleCols(column, width) =
        AsTable<uint8_t>(part, rows, width);
    column += width;
  }
}

Values ConcatGradient(const Forward& op, Inputs dy) {
  const int axis = op.attrs().Axis("axis", op.output().rank());
  Values gradients(op.inputs().size());
  Size start = 0;
  for (int i = 0; i < std::ssize(gradients); ++i) {
    const Size stop = start.Plus(SizeOf(op.input(i), axis));
    if (op.Wants(i)) gradients[i] = Slice(dy[0], axis, start, stop);
    start = stop;
  }
  return gradients;
}

const Registered kConcat =
    Primitive("concat", ConcatType)
        .Arity(1, kAnyNumber)
        .Attr("axis", 0)
        .Traits(kMovesData)
        .Reference(ConcatReference)
        .Batch(kAnyInput,
               [](Inputs in, const Attrs& attrs, const auto& has_steps, const Shape& output) {
                 return Concat(WithSteps(in, has_steps, output[0]),
                               attrs.Axis("axis", output.rank() - 1) + 1);
               })
        .Gradients(ConcatGradient);

Value StackParts(Inputs in, const Attrs& attrs) {
  Values parts;
  for (const Value part : in) {
    Require(Compatible(part.shape(), in[0].shape()), "the shapes differ");
    parts.push_back(Unsqueeze(part, {attrs.Int("axis")}));
  }
  return Concat(parts, attrs.Int("axis"));
}

const Registered kStack =
    Composite("stack", StackParts).Arity(1, kAnyNumber).Attr("axis", 0).Traits(kBounded);

}  // namespace
}  // namespace oarlock
