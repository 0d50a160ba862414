// Reading and writing by index. Each op sees its tensor as a table, works out the numbers of the
// rows that are meant, and leaves the rest to the primitives of gather.cc.
#include "operators/tensor/index.h"

#include <limits>

#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/checks.h"
#include "operators/cpu/order/index_kernels.h"
#include "operators/cpu/scatter/in_rows_kernels.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {

Value CheckedIndices(Value indices, Value valid, const char* reason) {
  return Call("check_index", {Where(valid, indices, -1), Term(kEnd).Like(indices)},
              {{"reason", reason}});
}

Size CheckedSize(const Size& size, Value valid, const char* reason) {
  return Size(Call("check_size", {size.In(valid.builder()), valid}, {{"reason", reason}}));
}

std::string StepOf(int64_t position, const Shape& shape, const Attrs& attrs) {
  const int loops = static_cast<int>(attrs.Int("loops"));
  if (loops == 0) return "";
  return Str(", in step ", position / shape.Count(loops, shape.rank()) % shape[loops - 1]);
}

void FailForIndex(const std::string& what, int64_t index, int64_t size, const std::string& step) {
  Fail(ErrorKind::kIndex, what, ' ', index, " is out of range for size ", size, step);
}

namespace {

Value CheckSize(Value size, Value valid, const Attrs& attrs) {
  RequireType(size.dtype() == DType::kInt64 && valid.dtype() == DType::kBool,
              "it takes an int64 and a bool");
  Require(size.rank() == 0 && valid.rank() == 0, "it takes 0-d values");
  if (!valid.info().IsConstant())
    return CheckedIndices(size, valid, attrs.String("reason").c_str());
  Require(valid.info().known.At<bool>(0), attrs.String("reason"));
  return size;
}

const Registered kCheckSize =
    Composite("check_size", CheckSize).Attr("reason", "a size is not valid").NoGradient();

struct Selection {
  Value table;
  Value rows;
};

// Resolves negative indices, which count from the end, and checks the range. An index that is out
// of range stays as it is, so that the error can name it.
Value Position(Value index, const Size& axis_size, int64_t loops = 0) {
  RequireType(IsInteger(index.dtype()), "an index must hold integers, not ", index.dtype());
  index = Cast(index, DType::kInt64);
  const Value size = axis_size.In(index.builder());
  return Call("check_index", {Where((index < 0) & (-size <= index), index + size, index), size},
              {{"loops", loops}});
}

// Takes (mask, [count]). Returns a row of coordinates for each of the first `count` true elements,
// in row-major order. If there are fewer, the other rows are zeros.
ValueInfo FoundType(Inputs in, const Attrs&) {
  Check(in[0].dtype(), Accepts::kBools);
  const Shape count = ShapeFrom(in[1]);
  Require(in[0].rank() > 0 && count.rank() == 1, "it takes a mask with axes, and one count");
  return {{DType::kInt64, {count[0], in[0].rank()}}};
}

Value FindTrue(Value mask, Value count, const Attrs&) {
  const Value flags = Flattened(mask);
  const Value slots = Where(flags, Call("cumsum", {flags}) - 1, -1);
  Value rest = Call("scatter", {Full(slots, {Size(count)}, 0), slots, PositionsAlong(flags, 0)});
  Values coordinates(mask.rank());
  for (int axis = mask.rank() - 1; axis > 0; --axis) {
    const Value size = Maximum(SizeOf(mask, axis).In(mask.builder()), 1);
    coordinates[axis] = Call("remainder", {rest, size});
    rest = FloorDivide(rest, size);
  }
  coordinates[0] = rest;
  return Stack(coordinates, 1);
}

const Registered kFindTrue = Composite("find_true", FindTrue)
                                 .SizeInput(1)
                                 .Infer(FoundType)
                                 .Traits(kDenseInputs)
                                 .Kernel(Device::kCpu, cpu::MakeFindTrueKernel);

// The coordinates in `shaped`, a reshape of the mask, of all its true elements. Their number
// depends on data, and so ends a stage.
Value FindAll(Value mask, Value shaped) {
  return Call("find_true", {shaped, Vector(mask.builder(), {Size(Sum(mask))})});
}

Value TruePositions(Value mask) { return Squeeze(FindAll(mask, Flattened(mask)), {1}); }

// Returns the axis after those that `index` covers, starting at `axis`. An integer index covers one
// axis, and a bool mask as many axes as it has.
int EndOf(Value x, Value index, int64_t axis) {
  Require(axis >= 0 && axis <= x.rank(), "axis ", axis, " is out of range for rank ", x.rank());
  const bool is_mask = index.dtype() == DType::kBool;
  const int end = static_cast<int>(axis) + (is_mask ? index.rank() : 1);
  if (end > x.rank()) Fail(ErrorKind::kIndex, "there are too many indices");
  const Shape covered = x.shape().Sub(static_cast<int>(axis), end);
  if (is_mask && !Compatible(index.shape(), covered)) {
    Fail(ErrorKind::kIndex, "a mask of shape ", index.shape(), " does not fit the sizes ", covered);
  }
  return end;
}

// The indices cover consecutive axes from `first` on, and broadcast against each other. The axes
// before `first` are taken whole, so nothing is transposed.
Selection ByIndices(Value x, Inputs indices, int64_t first) {
  EndOf(x, indices[0], first);
  const auto begin = static_cast<int>(first);
  int axis = begin;
  Value rows;
  for (const Value index : indices) {
    const int end = EndOf(x, index, axis);
    const Size size = Product(SizesOf(x, axis, end));
    const Value position =
        index.dtype() == DType::kBool ? TruePositions(index) : Position(index, size);
    rows = rows ? rows * size.In(x.builder()) + position : position;
    axis = end;
  }
  if (begin > 0) {
    Sizes outer = SizesOf(x, 0, begin);
    const Value starts = Iota(x, Product(outer)) * Product(SizesOf(x, begin, axis)).In(x.builder());
    outer.insert(outer.end(), rows.rank(), 1);
    rows = Reshape(starts, outer) + rows;
  }
  Sizes shape = SizesOf(x, axis, x.rank());
  shape.insert(shape.begin(), Product(SizesOf(x, 0, axis)));
  return {Reshape(x, shape), rows};
}

// Selects single elements. Each index gives the position along `axis`, and its own position in
// `indices` gives the other coordinates. Without `broadcast`, `indices` may be smaller than `x`
// along the other axes.
Selection AlongAxis(Value x, Value indices, int along, bool broadcast, int64_t loops = 0) {
  Require(indices.rank() == x.rank(), "the indices must have the rank of the tensor");
  Value rows;
  for (int axis = 0; axis < x.rank(); ++axis) {
    Require(broadcast || axis == along || x.shape()[axis] == kUnknownSize ||
                indices.shape()[axis] <= x.shape()[axis],
            "the indices are longer than the tensor along axis ", axis);
    const Size size = SizeOf(x, axis);
    const Value position = axis == along ? Position(indices, size, loops)
                                         : PositionsAlong(broadcast ? x : indices, axis);
    rows = rows ? rows * size.In(x.builder()) + position : position;
  }
  return {Flattened(x), rows};
}

Value Read(const Selection& selection) { return Call("gather", {selection.table, selection.rows}); }

// The identity element of the reduction.
Value NeutralFor(const std::string& reduce, Value like) {
  if (reduce != "maximum" && reduce != "minimum")
    return Term(reduce == "multiply" ? 1 : 0).Like(like);
  return VisitAnyDType(like.dtype(), [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const T top = Limits::has_infinity ? Limits::infinity() : Limits::max();
    const T bottom = Limits::has_infinity ? static_cast<T>(-top) : Limits::lowest();
    return like.builder().Constant(Tensor::Of<T>({}, {reduce == "minimum" ? top : bottom}));
  });
}

// `x`, with the values put into the selection. `reduce` is "add", "mean", or a `combine` of
// scatter. Without `include_self`, an old element that is selected takes no part.
Value Write(Value x, const Selection& selection, Value values, const Attrs& attrs) {
  const std::string& reduce = attrs.String("reduce");
  CommonType(Values{x, values}, Accepts::kAny);
  Sizes shape = SizesOf(selection.rows);
  for (int axis = 1; axis < selection.table.rank(); ++axis)
    shape.push_back(SizeOf(selection.table, axis));

  const auto put = [&](Value table, Value terms) {
    if (!attrs.Bool("include_self")) {
      table =
          Call("scatter", {table, selection.rows, BroadcastTo(NeutralFor(reduce, table), shape)});
    }
    const Values inputs = {table, selection.rows, BroadcastTo(terms, shape)};
    return reduce == "add" || reduce == "mean"
               ? Call("scatter_add", inputs)
               : Call("scatter", inputs, {{"combine", reduce}, {"unique", attrs.Bool("unique")}});
  };
  const auto mean = [&] {
    const Value table = IsFloat(x.dtype()) ? selection.table : Cast(selection.table, DType::kInt64);
    const Value counts = put(Call("ones_like", {table}), Term(1).Like(table));
    if (IsFloat(x.dtype())) return put(table, values) / counts;
    // A sum of integers may overflow, so their upper and lower halves are added apart.
    constexpr int64_t kHalf = int64_t{1} << 32;
    const Value terms = Cast(values, DType::kInt64);
    const auto upper = [&](Value of) { return FloorDivide(of, kHalf); };
    const auto lower = [&](Value of) { return Call("remainder", Term::Pair(of, kHalf)); };
    const Value high = put(upper(table), upper(terms));
    const Value low = put(lower(table), lower(terms));
    const Value whole = FloorDivide(high, counts);
    const Value rest = FloorDivide((high - whole * counts) * kHalf + low, counts);
    return Cast(whole * kHalf + rest, x.dtype());
  };
  const Value result = reduce == "mean" ? mean() : put(selection.table, values);
  return Call("reshape", {result, ShapeOf(x)});
}

// The next two ops work along the last axis, with a row of int64 indices for each row of x. Their
// kernels never write out flat positions, but put_in_rows copies all of x. "loops" is as for
// check_index.

// The limits are those of a kernel that sets up each row, and counts its terms in 32 bits.
constexpr int64_t kFewestIndicesInRow = 32;
constexpr int64_t kMostIndicesInRow = std::numeric_limits<int32_t>::max();
// Where fewer of a row's elements are named, the cost should be that of those elements alone.
constexpr int64_t kMostElementsPerIndex = 8;

// The indices as these ops take them, or no value if the ops do not suit the call.
Value IndicesInRows(Value x, Value indices, const Attrs& attrs) {
  const int last = x.rank() - 1;
  if (attrs.Axis("axis", x.rank()) != last || indices.rank() != x.rank() ||
      !IsInteger(indices.dtype()) || !x.shape().IsKnown() || !indices.shape().IsKnown() ||
      x.shape().Count() == 0)
    return {};
  const int64_t count = indices.shape().back();
  if (count < kFewestIndicesInRow || count > kMostIndicesInRow ||
      x.shape().back() > kMostElementsPerIndex * count)
    return {};
  for (int axis = 0; axis < last; ++axis) {
    const int64_t size = indices.shape()[axis];
    if (size != x.shape()[axis] && !(size == 1 && attrs.Bool("broadcast"))) return {};
  }
  return BroadcastTo(Cast(indices, DType::kInt64), SizesWith(x, last, count));
}

void CheckRows(Value x, Value indices, const Attrs& attrs) {
  RequireType(indices.dtype() == DType::kInt64, "the indices must be int64");
  const int last = x.rank() - 1;
  Require(last >= 0 && indices.rank() == x.rank() &&
              Compatible(x.shape().Sub(0, last), indices.shape().Sub(0, last)) &&
              indices.shape().back() <= kMostIndicesInRow,
          "it takes a row of indices for each row");
  Require(attrs.Int("loops") >= 0 && attrs.Int("loops") <= last,
          "the indices lack the axes of their loops");
}

Define InRows(Define op) {
  const auto batch = [name = op.def().name](Inputs in, Attrs attrs,
                                            const std::vector<bool>& has_steps,
                                            const Shape& output) {
    return Call(name, WithSteps(in, has_steps, output[0]),
                attrs.Set("loops", attrs.Int("loops") + 1));
  };
  return op.Attr("loops", 0).Traits(kCanFail | kCostly | kBounded).Batch(kAnyInput, batch).Masks();
}

Selection SelectionInRows(Value x, Value indices, const Attrs& attrs) {
  return AlongAxis(x, indices, x.rank() - 1, false, attrs.Int("loops"));
}

Value TakeInRows(Value x, Value indices, const Attrs& attrs) {
  return Read(SelectionInRows(x, indices, attrs));
}

ValueInfo TakenType(Inputs in, const Attrs& attrs) {
  CheckRows(in[0], in[1], attrs);
  return {{in[0].dtype(), in[1].shape()}};
}

const Registered kTakeInRows = InRows(Composite("take_in_rows", TakeInRows))
                                   .Infer(TakenType)
                                   .Kernel(Device::kCpu, cpu::MakeTakeInRowsKernel);

// (x, values, indices): the values are assigned, or with "add" added as by scatter_add.
Value PutInRows(Inputs in, const Attrs& attrs) {
  const Selection selection = SelectionInRows(in[0], in[2], attrs);
  const Value table =
      Call(attrs.Bool("add") ? "scatter_add" : "scatter", {selection.table, selection.rows, in[1]});
  return Call("reshape", {table, ShapeOf(in[0])});
}

ValueInfo PutType(Inputs in, const Attrs& attrs) {
  CommonType(in.first(2), attrs.Bool("add") ? Accepts::kNumbers : Accepts::kAny);
  CheckRows(in[0], in[2], attrs);
  Require(Compatible(in[1].shape(), in[2].shape()), "the values do not match the indices");
  return {TensorType(in[0].info())};
}

// Overwritten values get no gradient. Assigning the values' own numbers shows which of them won.
Value PutGradient(const Forward& op, Value dy, int input) {
  const bool adds = op.attrs().Bool("add");
  const Value indices = op.input(2);
  if (input == 0) return adds ? dy : Call("put_in_rows", {dy, ZerosLike(op.input(1)), indices});
  const Value taken = Call("take_in_rows", {dy, indices});
  if (adds) return taken;
  const Value numbers = Iota(dy, SizeOf(indices, indices.rank() - 1), DType::kInt32);
  const Value winners = Call("put_in_rows", {Full(numbers, SizesOf(dy), 0),
                                             BroadcastTo(numbers, SizesOf(indices)), indices});
  return Where(Equal(Call("take_in_rows", {winners, indices}), numbers), taken, 0);
}

const Registered kPutInRows = InRows(Composite("put_in_rows", PutInRows))
                                  .Arity(3)
                                  .Attr("add", false)
                                  .Infer(PutType)
                                  .Kernel(Device::kCpu, cpu::MakePutInRowsKernel)
                                  .Gradient(PutGradient);

Define Writing(const char* name, Value (*lowering)(Inputs, const Attrs&)) {
  return Composite(name, lowering)
      .Attr("axis", 0)
      .Attr("reduce", "assign")
      .Attr("include_self", true)
      .Attr("unique", false)
      .Masks();
}

// Takes (x, indices...). In the result, the axes of the indices replace the axes of x that they
// cover.
Value Index(Inputs in, const Attrs& attrs) {
  const int last = in[0].rank() - 1;
  if (in.size() == 2 && in[1].rank() == 1 && IsInteger(in[1].dtype()) && last >= 0 &&
      attrs.Int("axis") == last) {
    Sizes shape(last, 1);
    shape.push_back(SizeOf(in[1], 0));
    return Call("take_along_axis", {in[0], Reshape(in[1], shape)}, attrs);
  }
  return Read(ByIndices(in[0], in.subspan(1), attrs.Int("axis")));
}

// Takes (x, values, indices...). Assigning one number through one mask becomes a `where`, which
// avoids a size that depends on data.
Value IndexPut(Inputs in, const Attrs& attrs) {
  const Value x = in[0];
  const int64_t axis = attrs.Int("axis");
  if (in.size() > 3 || in[2].dtype() != DType::kBool || in[1].shape().Count() != 1 ||
      attrs.String("reduce") != "assign") {
    return Write(x, ByIndices(x, in.subspan(2), axis), in[1], attrs);
  }
  Sizes shape = SizesOf(in[2]);
  shape.insert(shape.end(), x.rank() - EndOf(x, in[2], axis), 1);
  return Where(Reshape(in[2], shape), Reshape(in[1], {}), x);
}

const Registered kIndex =
    Composite("index", Index).Arity(2, kAnyNumber).Attr("axis", 0).Traits(kBounded).Masks();
const Registered kIndexPut = Writing("index_put", IndexPut).Arity(3, kAnyNumber);

Selection AlongAxis(Value x, Value indices, const Attrs& attrs) {
  return AlongAxis(x, indices, attrs.Axis("axis", x.rank()), attrs.Bool("broadcast"));
}

Value TakeAlongAxis(Value x, Value indices, const Attrs& attrs) {
  if (const Value rows = IndicesInRows(x, indices, attrs)) return Call("take_in_rows", {x, rows});
  return Read(AlongAxis(x, indices, attrs));
}

// It is one op, so that a plan can choose its lowering by the sizes.
Value TakeAlongAxisGradient(const Forward& op, Value dy) {
  Attrs attrs = op.attrs();
  return Call("put_along_axis", {ZerosLike(op.input(0)), dy, op.input(1)},
              attrs.Set("reduce", "add"));
}

// (x, values, indices)
Value PutAlongAxis(Inputs in, const Attrs& attrs) {
  const std::string& reduce = attrs.String("reduce");
  const bool is_plain = reduce == "assign" || (reduce == "add" && attrs.Bool("include_self"));
  if (const Value rows = is_plain ? IndicesInRows(in[0], in[2], attrs) : Value()) {
    return Call("put_in_rows", {in[0], BroadcastTo(in[1], SizesOf(rows)), rows},
                {{"add", reduce == "add"}});
  }
  return Write(in[0], AlongAxis(in[0], in[2], attrs), in[1], attrs);
}

const Registered kTakeAlongAxis = Composite("take_along_axis", TakeAlongAxis)
                                      .Attr("axis", 0)
                                      .Attr("broadcast", true)
                                      .Traits(kBounded)
                                      .Gradient(TakeAlongAxisGradient)
                                      .Masks();
const Registered kPutAlongAxis =
    Writing("put_along_axis", PutAlongAxis).Arity(3).Attr("broadcast", true);

// A row of coordinates for each element that is not zero, in row-major order.
Value Coordinates(Value x, const Attrs&) {
  Require(x.rank() > 0, "it cannot take a 0-d value");
  const Value mask = Cast(x, DType::kBool);
  return FindAll(mask, mask);
}

const Registered kNonzero = Composite("nonzero", Coordinates);

}  // namespace
}  // namespace oarlock
