// Matrix products, diagonals and linear systems.
#include "operators/interchange/paddle/arguments.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/rearrange.h"

namespace oarlock::paddle {
namespace {

const Translated kMatMul("matmul matmul_v2 bmm dot", "X Y", "Out", [](Arguments& op) {
  if (op.type() == "dot") return Sum(op.Input("X") * op.Input("Y"), {-1});
  const Value product =
      MatMul(op.Input("X"), op.Input("Y"), op.Bool("transpose_X trans_x transpose_x"),
             op.Bool("transpose_Y trans_y transpose_y"));
  return op.Float("alpha", 1) == 1 ? product : product * op.Float("alpha");
});

// Each operand is a matrix whose rows are its first axes.
const Translated kMul("mul matmul_with_flatten", "X Y", "Out", [](Arguments& op) {
  const Value x = op.Input("X");
  const Value y = op.Input("Y");
  const int x_rows = op.Axis("x_num_col_dims", x.rank(), 1);
  const int y_rows = op.Axis("y_num_col_dims", y.rank(), 1);
  const Value product = MatMul(MergeAxes(x, x_rows, x.rank()), AsMatrix(y, y_rows));
  return y.rank() == y_rows + 1
             ? product
             : Reshape(product, ConcatSizes(SizesOf(x, 0, x_rows), SizesOf(y, y_rows, y.rank())));
});

const Translated kEinsum("einsum", "Operands", "Out", [](Arguments& op) {
  return Call("einsum", op.List("Operands"), {{"equation", op.Text("equation")}});
});

const Translated kMv("mv", "X Vec", "Out",
                     [](Arguments& op) { return MatMul(op.Input(), op.Input("Vec")); });

const Translated kLinearLayer("linear_v2", "X W Bias", "Out", [](Arguments& op) {
  return MatMul(op.Input(), op.Input("W"), false, op.Bool("transpose_weight")) + op.Input("Bias");
});

const Translated kAddMm("addmm baddbmm", "Input X Y", "Out", [](Arguments& op) {
  return op.Input("Input") * op.Float("Beta beta", 1) +
         MatMul(op.Input("X"), op.Input("Y")) * op.Float("Alpha alpha", 1);
});

const Translated kBilinearForm("bilinear bilinear_tensor_product", "X Y Weight Bias", "Out",
                               [](Arguments& op) {
                                 const Value forms = Call(
                                     "einsum", {op.Input("X"), op.Input("Weight"), op.Input("Y")},
                                     {{"equation", "ni,kij,nj->nk"}});
                                 return op.Has("Bias") ? forms + op.Input("Bias") : forms;
                               });

const Translated kKron("kron", "X Y", "Out", [](Arguments& op) {
  const Value x = op.Input("X");
  const Value y = op.Input("Y");
  const auto size = [](Value z, int axis) {
    return axis < -z.rank() ? 1 : SizeOf(z, z.rank() + axis);
  };
  Sizes outer;
  Sizes inner;
  Sizes shape;
  for (int axis = -std::max(x.rank(), y.rank()); axis < 0; ++axis) {
    outer.insert(outer.end(), {size(x, axis), 1});
    inner.insert(inner.end(), {1, size(y, axis)});
    shape.push_back(size(x, axis).Times(size(y, axis)));
  }
  return Reshape(Reshape(x, outer) * Reshape(y, inner), shape);
});

// Divides by the greatest singular value, which the power method estimates from U and V.
const Translated kSpectralNorm("spectral_norm", "Weight U V", "Out", [](Arguments& op) {
  constexpr int64_t kMostSteps = 1000;
  const int64_t steps = op.Int("power_iters", 1);
  Require(steps <= kMostSteps, "it cannot take more than ", kMostSteps, " steps");
  const Value weight = op.Input("Weight");
  const Value matrix = AsMatrix(WithAxisMoved(weight, op.Axis("dim", weight.rank(), 0), 0), 1);
  const auto unit = [&](Value z) { return z / (Sqrt(Sum(Square(z))) + op.Float("eps", 1e-12)); };
  Value u = Flattened(op.Input("U"));
  Value v = Flattened(op.Input("V"));
  for (int64_t step = 0; step < steps; ++step) {
    v = unit(MatMul(u, matrix));
    u = unit(MatMul(matrix, v));
  }
  return weight / Sum(u * MatMul(matrix, v));
});

// The axis 9 stands for the first that has size 3.
const Translated kCross("cross", "X Y", "Out", [](Arguments& op) {
  constexpr int64_t kAnyAxis = 9;
  const Value x = op.Input("X");
  const Value y = op.Input("Y");
  const Shape shape = op.DeclaredInput("X").value_or(x.shape());
  int64_t axis = op.Int("dim axis", kAnyAxis);
  if (axis == kAnyAxis) axis = std::ranges::find(shape, 3) - shape.begin();
  const auto next = [&](Value z) {
    return Call("roll", {z, Size(-1).In(op.program())}, {{"axis", axis}});
  };
  return next(x * next(y) - next(x) * y);
});

const Translated kDiagonal("diagonal trace", "Input", "Out", [](Arguments& op) {
  const Value x = op.Input("Input");
  const Value diagonal = Call("diagonal", {x},
                              {{"offset", op.Int("offset", 0)},
                               {"axis1", op.Int("axis1", 0)},
                               {"axis2", op.Int("axis2", 1)}});
  return op.type() == "trace" ? Cast(Sum(diagonal, {-1}), x.dtype()) : diagonal;
});

// Square matrices that have the last axis of `x` on a diagonal, and `fill` elsewhere.
Value OnDiagonal(Value x, int64_t offset, const Term& fill) {
  Require(x.rank() > 0, "it takes vectors, not a single number");
  const int last = x.rank() - 1;
  const Value zeros = Full(x, SizesWith(x, last, Size(Abs(Size(offset).In(x.builder())))), 0);
  const Value row = Concat(offset > 0 ? Values{zeros, x} : Values{x, zeros}, last);
  const Value places = PositionsAlong(row, last);
  return Where(Equal(places - Unsqueeze(places, {1}), offset), Unsqueeze(row, {last}), fill);
}

const Translated kDiag("diag diag_v2", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const int64_t offset = op.Int("offset", 0);
  if (x.rank() == 2) return Call("diagonal", {x}, {{"offset", offset}});
  return OnDiagonal(Flattened(x), offset, op.Number("padding_value", x.dtype(), 0));
});

const Translated kDiagEmbed("diag_embed", "Input", "Out", [](Arguments& op) {
  const Value squares = OnDiagonal(op.Input("Input"), op.Int("offset", 0), 0);
  const int rows = op.Axis("dim1", squares.rank(), -2);
  const int columns = op.Axis("dim2", squares.rank(), -1);
  Ints order;
  for (int axis = 0, other = 0; axis < squares.rank(); ++axis)
    order.push_back(axis == rows      ? squares.rank() - 2
                    : axis == columns ? squares.rank() - 1
                                      : other++);
  return Transpose(squares, order);
});

const Translated kTriangleIndices("tril_indices triu_indices", "", "out", [](Arguments& op) {
  const Value all = BroadcastTo(Size(1).In(op.program()), {op.Int("rows row"), op.Int("cols col")});
  const Value triangle = Call(op.type().substr(0, 4), {all}, {{"diagonal", op.Int("offset", 0)}});
  return Cast(Transpose(Call("nonzero", {triangle}), {1, 0}), op.Type("dtype", DType::kInt64));
});

Value Matrices(const Arguments& op, std::string_view slot) {
  const Value x = op.Input(slot);
  Require(x.rank() >= 2, "it takes matrices, not ", x.shape());
  return x;
}

Value Mirrored(Value x) { return WithAxisMoved(x, x.rank() - 1, x.rank() - 2); }

Value Inverse(Value x) {
  return Call("solve", {x, OnDiagonal(Full(x, {SizeOf(x, x.rank() - 1)}, 1), 0, 0)});
}

const Translated kInverse("inverse", "Input", "Output",
                          [](Arguments& op) { return Inverse(Matrices(op, "Input")); });

// Y holds vectors if it has the shape of X without its last axis.
const Translated kSolve("solve", "X Y", "Out", [](Arguments& op) {
  const Value x = Matrices(op, "X");
  const Value y = op.Input("Y");
  const Shape system = op.DeclaredInput("X").value_or(x.shape());
  const Shape sides = op.DeclaredInput("Y").value_or(y.shape());
  const bool vectors = y.rank() == 1 || (system.rank() == x.rank() &&
                                         Compatible(system.Sub(0, x.rank() - 1), sides));
  return vectors ? Squeeze(Call("solve", {x, Unsqueeze(y, {-1})}), {-1}) : Call("solve", {x, y});
});

const Translated kTriangularSolve("triangular_solve", "X Y", "Out", [](Arguments& op) {
  return Call("triangular_solve", {op.Input("X"), op.Input("Y")},
              {{"upper", op.Bool("upper", true)},
               {"transpose", op.Bool("transpose")},
               {"unitriangular", op.Bool("unitriangular")}});
});

const Translated kCholesky("cholesky", "X", "Out", [](Arguments& op) {
  const Value x = Matrices(op, "X");
  return op.Bool("upper") ? Mirrored(Call("cholesky", {Mirrored(x)})) : Call("cholesky", {x});
});

const Translated kCholeskySolve("cholesky_solve", "X Y", "Out", [](Arguments& op) {
  const bool upper = op.Bool("upper");
  const auto solved = [&](Value sides, bool transpose) {
    return Call("triangular_solve", {op.Input("Y"), sides},
                {{"upper", upper}, {"transpose", transpose}});
  };
  return solved(solved(op.Input("X"), upper), !upper);
});

}  // namespace
}  // namespace oarlock::paddle
