// Reading and writing parts of a tensor.
#include <algorithm>

#include "operators/interchange/paddle/arguments.h"
#include "operators/interchange/shapes.h"

namespace oarlock::paddle {
namespace {

// The axes in "decrease_axis" have one position, and are dropped. Such a position is read as an
// index if it depends on data, as a loop's counter does, since then no size depends on data.
Value Sliced(Value x, const Arguments& op) {
  const Ints axes = op.IntList("axes");
  const Sizes starts = op.SizeList("StartsTensor StartsTensorList starts");
  const Sizes ends = op.SizeList("EndsTensor EndsTensorList ends");
  const Ints steps = op.IntList("StridesTensor StridesTensorList StepsTensorList strides steps",
                                Ints(axes.size(), 1));
  Require(starts.size() == axes.size() && ends.size() == axes.size() && steps.size() == axes.size(),
          "it needs bounds for each axis");
  Ints dropped = op.IntList("decrease_axis decrease_axes");
  for (int64_t& axis : dropped) axis = NormalizeAxis(axis, x.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = NormalizeAxis(axes[i], x.rank());
    if (std::ranges::count(dropped, axis) == 0) {
      // Before Paddle 3, going backwards to -1 meant going all the way.
      const bool all =
          !op.is_json() && steps[i] < 0 && ends[i].is_known() && ends[i].number() == -1;
      x = Slice(x, axis, starts[i], all ? Size(-1).Minus(SizeOf(x, axis)) : ends[i], steps[i]);
    } else if (starts[i].is_known()) {
      x = Unsqueeze(Call("select", {x}, {{"axis", axis}, {"index", starts[i].number()}}), {axis});
    } else {
      x = Call("index", {x, Vector(op.program(), {starts[i]})}, {{"axis", axis}});
    }
  }
  return dropped.empty() ? x : Squeeze(x, dropped);
}

const Translated kSlice("slice strided_slice", "Input StartsTensor EndsTensor StridesTensor", "Out",
                        [](Arguments& op) { return Sliced(op.Input("Input"), op); });

// Slicing a tensor of the elements' flat indices tells which elements to write.
Value SetValue(Arguments& op) {
  const Value x = op.Input("Input");
  const Value flat = MergeAxes(x, 0, x.rank());
  Value positions = Sliced(Reshape(Iota(x, SizeOf(flat, 0)), SizesOf(x)), op);
  for (const int64_t axis : op.IntList("none_axes"))
    positions = Unsqueeze(positions, {std::min<int64_t>(axis, positions.rank())});
  Value values = op.Optional("ValueTensor");
  if (!values) {
    const auto numbers =
        op.FloatList("values fp32_values fp64_values int32_values int64_values bool_values");
    const Shape shape = op.IntList("shape");
    Require(std::ranges::all_of(shape, [](int64_t size) { return size >= 0; }) &&
                shape.Count() == std::ssize(numbers),
            "its values do not fill their shape");
    values = op.program().Constant(Tensor::Of(shape, numbers));
  }
  while (values.rank() > positions.rank()) values = Squeeze(values, {0});
  return Reshape(
      Call("scatter", {flat, positions, BroadcastTo(Cast(values, x.dtype()), SizesOf(positions))}),
      SizesOf(x));
}

const Translated kSetValue("set_value", "Input StartsTensor EndsTensor StridesTensor", "Out",
                           SetValue);
const Translated kSetTensor("set_value_with_tensor",
                            "Input ValueTensor StartsTensor EndsTensor StridesTensor", "Out",
                            SetValue);

// A size of -1 reaches to the end.
const Translated kCrop("crop crop_tensor", "X Shape Offsets", "Out", [](Arguments& op) {
  Value x = op.Input();
  const Sizes shape = op.SizeList("ShapeTensor Shape shape");
  const Sizes offsets = op.SizeList("OffsetsTensor Offsets offsets");
  Require(std::ssize(shape) == x.rank() && offsets.size() == shape.size(),
          "it needs a size and an offset for each axis");
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool all = shape[axis].is_known() && shape[axis].number() < 0;
    x = Slice(x, axis, offsets[axis], all ? kEnd : offsets[axis].Plus(shape[axis]));
  }
  return x;
});

Value WithoutLastOne(Value indices) {
  return indices.rank() == 2 ? Squeeze(indices, {1}) : indices;
}

const Translated kGather("gather index_select", "X Index Axis", "Out", [](Arguments& op) {
  const Value x = op.Input();
  return Call("index", {x, WithoutLastOne(op.Input("Index"))},
              {{"axis", op.Axis("Axis axis dim", x.rank(), 0)}});
});

const Translated kMultiplex("multiplex", "X Ids", "Out", [](Arguments& op) {
  const Value chosen = Reshape(op.Input("Ids"), {-1});
  return Call("index", {Stack(op.List("X"), 0), chosen, Iota(chosen, SizeOf(chosen, 0))});
});

const Translated kShardIndex("shard_index", "X", "Out", [](Arguments& op) {
  const Value x = op.Input();
  const Value size = -FloorDivide(-op.Number("index_num", x.dtype(), 0), op.Int("nshards"));
  return Where(Equal(FloorDivide(x, size), op.Int("shard_id")), Call("remainder", {x, size}),
               op.Int("ignore_value", -1));
});

// The last axis of the index holds coordinates.
Values WithCoordinates(Values inputs, Value index) {
  Require(index.rank() > 0 && index.shape().back() > 0, "the number of coordinates is not known");
  Require(index.shape().back() <= inputs[0].rank(), "there are too many coordinates");
  for (int64_t i = 0; i < index.shape().back(); ++i)
    inputs.push_back(Call("select", {index}, {{"axis", -1}, {"index", i}}));
  return inputs;
}

const Translated kGatherNd("gather_nd", "X Index", "Out", [](Arguments& op) {
  return Call("index", WithCoordinates({op.Input()}, op.Input("Index")));
});

const Translated kScatterNdAdd("scatter_nd_add", "X Index Updates", "Out", [](Arguments& op) {
  return Call("index_put", WithCoordinates({op.Input(), op.Input("Updates")}, op.Input("Index")),
              {{"reduce", "add"}});
});

const Translated kScatter("scatter", "X Ids Updates", "Out", [](Arguments& op) {
  const bool overwrite = op.Bool("overwrite", true);
  return Call("index_put", {op.Input(), op.Input("Updates"), WithoutLastOne(op.Input("Ids"))},
              {{"reduce", overwrite ? "assign" : "add"}, {"include_self", overwrite}});
});

const Translated kTakeAlongAxis("take_along_axis index_sample", "X Index", "Out",
                                [](Arguments& op) {
                                  const Value taken = Call(
                                      "take_along_axis", {op.Input("X Input"), op.Input("Index")},
                                      {{"axis", op.Int("Axis axis", 1)}, {"broadcast", false}});
                                  op.Set("Result", {taken});
                                  return taken;
                                });

// Paddle's function has already broadcast the indices and the values.
const Translated kPutAlongAxis("put_along_axis", "Input Index Value", "Result", [](Arguments& op) {
  const std::map<std::string, std::string> ours = {
      {"mul", "multiply"}, {"amax", "maximum"}, {"amin", "minimum"}};
  const std::string reduce = op.Text("Reduce reduce", "assign");
  const Value x = op.Input("Input");
  const Value index = op.Input("Index");
  Value values = Cast(op.Input("Value"), x.dtype());
  for (int axis = 0; values.rank() == index.rank() && axis < index.rank(); ++axis)
    values = Slice(values, axis, 0, SizeOf(index, axis));
  return Call("put_along_axis", {x, values, index},
              {{"axis", op.Int("Axis axis", 0)},
               {"reduce", ours.contains(reduce) ? ours.at(reduce) : reduce},
               {"include_self", op.Bool("Include_self include_self", true)},
               {"broadcast", false}});
});

const Translated kIndexAdd("index_add", "X Index AddValue", "Out", [](Arguments& op) {
  return Call("index_put", {op.Input(), op.Input("AddValue"), op.Input("Index")},
              {{"axis", op.Axis("axis", op.Input().rank(), 0)}, {"reduce", "add"}});
});

const Translated kIndexPut("index_put", "x indices value", "out", [](Arguments& op) {
  Values inputs = {op.Input("x"), op.Input("value")};
  for (const Value index : op.List("indices")) inputs.push_back(index);
  return Call("index_put", inputs, {{"reduce", op.Bool("accumulate") ? "add" : "assign"}});
});

const Translated kNonzero("where_index nonzero", "Condition", "Out",
                          [](Arguments& op) { return Call("nonzero", {op.Input("Condition")}); });

const Translated kMaskedSelect("masked_select", "X Mask", "Y", [](Arguments& op) {
  return Call("index", {op.Input(), BroadcastTo(op.Input("Mask"), SizesOf(op.Input()))});
});

// In their first versions, these two take ids with a last axis of size 1.
Value Ids(const Arguments& op, std::string_view slot, std::string_view first_version) {
  return op.type() == first_version && !op.is_json() ? Squeeze(op.Input(slot), {-1})
                                                     : op.Input(slot);
}

const Translated kEmbedding("lookup_table lookup_table_v2 embedding", "Ids W", "Out",
                            [](Arguments& op) {
                              const int64_t padding = op.Int("padding_idx", -1);
                              return Call("embedding",
                                          {Ids(op, "Ids", "lookup_table"), op.Input("W")},
                                          {{"padding", padding < 0 ? Ints() : Ints{padding}}});
                            });

const Translated kOneHot("one_hot one_hot_v2", "X depth_tensor", "Out", [](Arguments& op) {
  return Call("one_hot",
              {Ids(op, "X", "one_hot"), op.Number("depth_tensor depth", DType::kInt64, 0)},
              {{"dtype", TypeAttr(op.Type("dtype", DType::kFloat32))}});
});

}  // namespace
}  // namespace oarlock::paddle
