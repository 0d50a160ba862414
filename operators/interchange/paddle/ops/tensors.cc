// Ops that create tensors, and ops that rearrange their elements.
#include <algorithm>
#include <charconv>
#include <cstdlib>

#include "operators/interchange/paddle/arguments.h"
#include "operators/interchange/shapes.h"
#include "operators/tensor/slice.h"

namespace oarlock::paddle {
namespace {

const Translated kAssign("assign conj share_data memcpy memcpy_d2h memcpy_h2d", "X", "Out",
                         [](Arguments& op) { return op.Input(); });

const Translated kCast("cast", "X", "Out", [](Arguments& op) {
  return Cast(op.Input(), op.Type("out_dtype dtype", DType::kFloat32));
});

const Translated kShape("shape shape64", "Input", "Out", [](Arguments& op) {
  return Cast(ShapeOf(op.Input("Input")), op.type() == "shape" ? DType::kInt32 : DType::kInt64);
});

const Translated kNumel("size numel", "Input", "Out", [](Arguments& op) {
  return Product(SizesOf(op.Input("Input"))).In(op.program());
});

const Translated kIsEmpty("is_empty", "X", "Out", [](Arguments& op) {
  return Equal(Product(SizesOf(op.Input())).In(op.program()), 0);
});

// "value" is a float, so "str_value" is there for what that cannot hold.
Value FillValue(const Arguments& op, DType dtype) {
  const std::string text = op.Text("str_value");
  if (op.Has("ValueTensor") || text.empty()) return op.Number("ValueTensor value", dtype, 0);
  const bool whole = text.find_first_not_of("-0123456789") == std::string::npos;
  if (whole && IsInteger(dtype))
    return op.program().Constant(
        Tensor::Scalar(dtype, int64_t{std::strtoll(text.c_str(), nullptr, 10)}));
  double number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc())
    return op.Number("value", dtype, 0);
  return op.program().Constant(Tensor::Scalar(dtype, number));
}

// A single number stays a constant, since other ops take those as their arguments.
Value Filled(const Arguments& op, Sizes shape, DType dtype) {
  // Only a placeholder that a loop overwrites has such a size.
  for (Size& size : shape) size = size.is_known() && size.number() < 0 ? 1 : size;
  const Value fill = FillValue(op, dtype);
  const bool single = std::ranges::all_of(
      shape, [](const Size& size) { return size.is_known() && size.number() == 1; });
  if (!single || !fill.info().IsConstant()) return BroadcastTo(fill, shape);
  return op.program().Constant(
      Tensor::Share({dtype, Shape(shape.size(), 1)}, fill.info().known.storage()));
}

Value Fill(Arguments& op) {
  Sizes shape = op.SizeList("ShapeTensor ShapeTensorList shape");
  // JSON makes such a placeholder as a number, and declares it with the shape that it will have.
  if (const Shape declared = op.DeclaredOutput("Out").value_or(Shape());
      op.is_json() && shape.empty())
    shape = Sizes(declared.begin(), declared.end());
  return Filled(op, shape, op.Type("dtype", DType::kFloat32));
}

const Translated kFull("fill_constant full empty", "ShapeTensor", "Out", Fill);
const Translated kFullWithTensor("full_with_tensor", "ValueTensor ShapeTensor", "Out", Fill);

const Translated kFullLike("fill_any_like fill_zeros_like full_like empty_like", "X ValueTensor",
                           "Out", [](Arguments& op) {
                             return Filled(op, SizesOf(op.Input()),
                                           op.Type("dtype", op.Input().dtype()));
                           });

const Translated kFullLikeBatch(
    "fill_constant_batch_size_like full_batch_size_like", "Input", "Out", [](Arguments& op) {
      const Value like = op.Input("Input");
      Sizes shape = op.SizeList("shape");
      shape[op.Axis("output_dim_idx", static_cast<int>(shape.size()), 0)] =
          SizeOf(like, op.Axis("input_dim_idx", like.rank(), 0));
      return Filled(op, shape, op.Type("dtype", DType::kFloat32));
    });

Value Listed(const Arguments& op, std::string_view names, const Shape& shape, DType dtype) {
  return VisitAnyDType(dtype, [&]<class T>(T) {
    const auto convert = [&](const auto& numbers) {
      return Tensor::Of(shape, std::vector<T>(numbers.begin(), numbers.end()));
    };
    return op.program().Constant(IsFloat(dtype) ? convert(op.FloatList(names))
                                                : convert(op.IntList(names)));
  });
}

const Translated kAssignValue("assign_value", "", "Out", [](Arguments& op) {
  constexpr std::string_view kValues =
      "values fp32_values fp64_values int32_values int64_values bool_values";
  const Shape shape = op.IntList("shape");
  Require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) &&
              shape.Count() == std::ssize(op.IntList(kValues)),
          "its values do not fill its shape");
  return Listed(op, kValues, shape, op.Type("dtype", DType::kFloat32));
});

const Translated kFullIntArray("full_int_array", "", "Out", [](Arguments& op) {
  return Listed(op, "value", {std::ssize(op.IntList("value"))}, op.Type("dtype", DType::kInt64));
});

const Translated kRange("range arange", "Start End Step", "Out", [](Arguments& op) {
  const DType dtype = op.Type("dtype", op.Input("Start").dtype());
  const Value start = op.Number("Start", dtype, 0);
  const Value step = op.Number("Step", dtype, 1);
  const Value span = op.Number("End", dtype, 0) - start;
  const Value count =
      IsFloat(dtype) ? Call("ceil", {span / step}) : 0 - FloorDivide(0 - span, step);
  return Iota(start, Size(Maximum(Cast(count, DType::kInt64), 0)), dtype) * step + start;
});

const Translated kSpaced("linspace logspace", "Start Stop Num Base", "Out", [](Arguments& op) {
  const Value start = op.Number("Start", DType::kFloat64, 0);
  const Value count = op.Number("Num", DType::kInt64, 1);
  const Value step = (op.Number("Stop", DType::kFloat64, 0) - start) /
                     Cast(Maximum(count - 1, 1), DType::kFloat64);
  const Value even = Iota(start, Size(count), DType::kFloat64) * step + start;
  return Cast(op.type() == "logspace" ? Pow(op.Number("Base", DType::kFloat64, 10), even) : even,
              op.Type("dtype", DType::kFloat32));
});

const Translated kEye("eye", "num_rows num_columns", "Out", [](Arguments& op) {
  const Value rows = op.Number("num_rows", DType::kInt64, 0);
  const Value columns = op.Number("num_columns", DType::kInt64, -1);
  const Value across = Iota(rows, Size(Where(columns < 0, rows, columns)));
  return Cast(Equal(Unsqueeze(Iota(rows, Size(rows)), {1}), across),
              op.Type("dtype", DType::kFloat32));
});

const Translated kSequenceMask("sequence_mask", "X MaxLenTensor", "Y", [](Arguments& op) {
  const Value lengths = Cast(op.Input(), DType::kInt64);
  const Value given = op.Number("MaxLenTensor maxlen", DType::kInt64, -1);
  const bool longest = given.info().IsConstant() && given.info().known.At<int64_t>(0) < 0;
  const Value width = longest ? Max(Reshape(lengths, {-1}), {0}) : given;
  return Cast(Iota(lengths, Size(width)) < Unsqueeze(lengths, {-1}),
              op.Type("out_dtype", DType::kInt64));
});

// A size of 0 is that of the input.
const Translated kReshape("reshape reshape2", "X Shape", "Out", [](Arguments& op) {
  const Value x = op.Input();
  Sizes shape = op.SizeList("ShapeTensor Shape shape");
  for (int axis = 0; axis < std::min<int64_t>(std::ssize(shape), x.rank()); ++axis) {
    if (shape[axis].is_known() && shape[axis].number() == 0) shape[axis] = SizeOf(x, axis);
  }
  return Reshape(x, shape);
});

const Translated kFlatten("flatten flatten2 flatten_contiguous_range", "X", "Out",
                          [](Arguments& op) {
                            const Value x = op.Input();
                            if (!op.Has("start_axis"))
                              return AsMatrix(x, op.Axis("axis", x.rank() + 1, 1));
                            if (x.rank() == 0) return Reshape(x, {1});
                            const int begin = op.Axis("start_axis", x.rank(), 1);
                            return MergeAxes(
                                x, begin, std::max(op.Axis("stop_axis", x.rank(), -1), begin) + 1);
                          });

// Whether nothing reads the variable but ops that take any rank, on the way to the outputs.
bool OnlyReachesOutputs(const SourceProgram& source, const std::string& variable) {
  const Names any_rank = Words("assign cast relu scale sigmoid tanh");
  Names reached = {variable};
  const auto is_reached = [&](const std::string& name) {
    return std::ranges::count(reached, name) > 0;
  };
  for (const SourceOp& op : source.root.ops) {
    if (std::ranges::none_of(op.inputs, [&](const auto& slot) {
          return std::ranges::any_of(slot.second, is_reached);
        }))
      continue;
    if (std::ranges::count(any_rank, op.type) == 0) return false;
    for (const auto& [slot, names] : op.outputs)
      reached.insert(reached.end(), names.begin(), names.end());
  }
  return std::ranges::any_of(source.fetches,
                             [&](const Port& port) { return is_reached(port.variable); });
}

// The input's shape, with the declared sizes where only a run knows the real ones.
Shape LikelyShape(const Arguments& op) {
  Shape shape = op.Input().shape();
  const Shape declared = op.DeclaredInput("X").value_or(Shape());
  for (int axis = 0; declared.rank() == shape.rank() && axis < shape.rank(); ++axis)
    shape[axis] = shape[axis] == kUnknownSize && declared[axis] > 0 ? declared[axis] : shape[axis];
  return shape;
}

// In Paddle an axis that does not have size 1 stays, and so a rank may depend on the input. Ours
// are fixed. An axis whose size only a run knows is taken to be 1, unless it is an output's height
// or width, as in a classifier that is slid over larger images.
const Translated kSqueeze("squeeze squeeze2", "X axes", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const Ints given = op.IntList("axes");
  const Shape likely = LikelyShape(op);
  Ints sure;
  Ints possible;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!given.empty() &&
        std::ranges::count(given, axis) + std::ranges::count(given, axis - x.rank()) == 0)
      continue;
    if (likely[axis] == 1) sure.push_back(axis);
    if (Compatible(likely[axis], 1)) possible.push_back(axis);
  }
  const Names& output = op.OutputNames("Out");
  const bool slides = x.rank() == 4 && !likely.Sub(2, 4).IsKnown() && output.size() == 1 &&
                      OnlyReachesOutputs(op.translator.source, output.front());
  if (slides) possible.EraseIf([](int64_t axis) { return axis >= 2; });
  const int64_t dropped = x.rank() - op.DeclaredOutput("Out").value_or(Shape()).rank();
  // The batch is the least likely to be 1.
  for (auto axis = possible.rbegin(); axis != possible.rend(); ++axis) {
    if ((!given.empty() || std::ssize(sure) < dropped) && std::ranges::count(sure, *axis) == 0)
      sure.push_back(*axis);
  }
  return sure.empty() ? x : Squeeze(x, sure);
});

// Paddle inserts the axes one after another.
const Translated kUnsqueeze("unsqueeze unsqueeze2", "X AxesTensor", "Out", [](Arguments& op) {
  Value x = op.Input();
  for (const int64_t axis : op.IntList("AxesTensor AxesTensorList axes")) x = Unsqueeze(x, {axis});
  return x;
});

const Translated kTranspose("transpose transpose2", "X", "Out", [](Arguments& op) {
  return Transpose(op.Input(), op.IntList("axis perm"));
});

// Numbers of either shape, [] and [1], may be mixed.
Values Parts(const Arguments& op, bool boxed) {
  Values parts = op.List("X");
  boxed |= std::ranges::any_of(parts, [](Value part) { return part.rank() > 0; });
  for (Value& part : parts) part = boxed && part.rank() == 0 ? Reshape(part, {1}) : part;
  return parts;
}

const Translated kConcat("concat", "X AxisTensor", "Out", [](Arguments& op) {
  return Concat(Parts(op, true), op.Int("AxisTensor axis", 0));
});
const Translated kStack("stack", "X", "Y",
                        [](Arguments& op) { return Stack(Parts(op, false), op.Int("axis", 0)); });

Value SplitInParts(Arguments& op) {
  const Value x = op.Input();
  const int axis = op.Axis("AxisTensor axis", x.rank(), 0);
  if (const int64_t count = op.Int("num", 0); count > 0) {
    Require(op.is_json() || count == std::ssize(op.OutputNames("Out")), "it does not have ", count,
            " outputs");
    op.Set("Out", Split(x, count, axis));
    return {};
  }
  Sizes sections = op.SizeList("SectionsTensorList sections");
  const auto is_rest = [](const Size& size) { return size.is_known() && size.number() < 0; };
  Size rest = SizeOf(x, axis);
  for (const Size& section : sections) rest = is_rest(section) ? rest : rest.Minus(section);
  std::ranges::replace_if(sections, is_rest, rest);
  op.Set("Out", SplitByLengths(x, axis, sections));
  return {};
}

const Translated kSplit("split", "X SectionsTensorList AxisTensor", "Out", SplitInParts);
const Translated kSplitEvenly("split_with_num", "X AxisTensor", "Out", SplitInParts);

const Translated kUnstack("unstack unbind", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const int axis = op.Axis("axis", x.rank(), 0);
  const char* slot = op.OutputNames("Y").empty() ? "Out" : "Y";
  const int64_t count =
      op.is_json() ? op.Int("num", LikelyShape(op)[axis]) : std::ssize(op.OutputNames(slot));
  Values parts = Split(x, count, axis);
  for (Value& part : parts) part = Squeeze(part, {axis});
  op.Set(slot, parts);
  return Value();
});

Value Expanded(Value x, const Sizes& shape) {
  return Call("expand", {x, Vector(x.builder(), shape)});
}

Value Tiled(const Arguments& op, std::string_view counts) {
  return Call("tile", {op.Input(), Vector(op.program(), op.SizeList(counts))});
}

// In a ProgramDesc, "expand" repeats.
const Translated kExpand("expand expand_v2", "X Shape", "Out", [](Arguments& op) {
  if (op.type() == "expand" && !op.is_json())
    return Tiled(op, "ExpandTimes expand_times_tensor expand_times");
  return Expanded(op.Input(), op.SizeList("Shape expand_shapes_tensor shape"));
});

const Translated kExpandAs("expand_as expand_as_v2", "X Y", "Out", [](Arguments& op) {
  const Value like = op.Optional("Y target_tensor");
  return Expanded(op.Input(), like ? SizesOf(like) : op.SizeList("target_shape"));
});

const Translated kTile("tile", "X RepeatTimes", "Out", [](Arguments& op) {
  return Tiled(op, "RepeatTimes repeat_times_tensor repeat_times");
});

const Translated kRepeat("repeat_interleave repeat_interleave_with_tensor_index", "X RepeatsTensor",
                         "Out", [](Arguments& op) {
                           const Value counts =
                               op.Has("RepeatsTensor")
                                   ? op.Input("RepeatsTensor")
                                   : op.Number("Repeats repeats", DType::kInt64, 1);
                           return Call("repeat_interleave", {op.Input(), counts},
                                       {{"axis", op.Int("dim axis", 0)}});
                         });

const Translated kBroadcastTensors("broadcast_tensors", "X", "Out", [](Arguments& op) {
  Values tensors = op.List("X");
  Value widest = tensors.front();
  for (const Value x : tensors) widest = Call("broadcast_with", {widest, ShapeOf(x)});
  for (Value& x : tensors) x = Call("expand_as", {x, widest});
  op.Set("Out", tensors);
  return Value();
});

const Translated kMeshgrid("meshgrid", "X", "Out", [](Arguments& op) {
  Values grids = op.List("X");
  Sizes shape;
  for (const Value row : grids) shape.push_back(Product(SizesOf(row)));
  for (size_t axis = 0; axis < grids.size(); ++axis) {
    Sizes column(grids.size(), 1);
    column[axis] = shape[axis];
    grids[axis] = BroadcastTo(Reshape(grids[axis], column), shape);
  }
  op.Set("Out", grids);
  return Value();
});

const Translated kFlip("flip reverse", "X axis", "Out", [](Arguments& op) {
  return Call("flip", {op.Input()}, {{"axes", op.IntList("axis")}});
});

const Translated kRoll("roll", "X ShiftsTensor", "Out", [](Arguments& op) {
  const Sizes shifts = op.SizeList("ShiftsTensor shifts");
  const bool flat = !op.Has("axis dims");
  const Ints axes = op.IntList("axis dims", {0});
  Require(axes.size() == shifts.size(), "it needs a shift for each axis");
  Value x = flat ? Reshape(op.Input(), {-1}) : op.Input();
  for (size_t i = 0; i < axes.size(); ++i)
    x = Call("roll", {x, shifts[i].In(op.program())}, {{"axis", axes[i]}});
  return flat ? Reshape(x, SizesOf(op.Input())) : x;
});

const Translated kTriangle("tril_triu tril triu", "X", "Out", [](Arguments& op) {
  return Call(op.Bool("lower", op.type() == "tril") ? "tril" : "triu", {op.Input()},
              {{"diagonal", op.Int("diagonal", 0)}});
});

// JSON's lists of tensors.
const Translated kCombine("combine", "X...", "Out", [](Arguments& op) {
  constexpr size_t kLongestList = 1 << 16;  // Lists of lists could double without end.
  const Values list = op.Has("X") ? op.List("X") : Values();
  Require(list.size() <= kLongestList, "a list cannot have more than ", kLongestList, " tensors");
  op.Set("Out", list);
  return Value();
});

const Translated kListSplit("list_split", "X", "Out...", [](Arguments& op) {
  op.Set("Out", op.List("X"));
  return Value();
});

const Translated kListSlice("list_slice", "X", "Out", [](Arguments& op) {
  const Values list = op.List("X");
  return list[op.Axis("index", static_cast<int>(list.size()), 0)];
});

}  // namespace
}  // namespace oarlock::paddle
