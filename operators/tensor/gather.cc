// Reading and adding rows by index. The two kernels pass over an index that is out of range, so
// they cannot fail and may write a weight in place; reporting one is the job of check_index.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/row_kernels.h"
#include "operators/ops.h"
#include "operators/reference.h"

namespace oarlock {
namespace {

void CheckIndexType(Value indices) {
  RequireType(indices.dtype() == DType::kInt64, "the indices must be int64");
}

// Returns its first input, having checked it against the size that is its second.
ValueInfo CheckedType(Inputs in, const Attrs& attrs) {
  CheckIndexType(in[0]);
  CheckIndexType(in[1]);
  Require(in[1].rank() == 0, "the size must be 0-d");
  Require(attrs.Int("loops") >= 0 && attrs.Int("loops") <= in[0].rank(),
          "the indices lack the axes of their loops");
  return {TensorType(in[0].info())};
}

void CheckReference(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const int64_t size = *in[1].data<int64_t>();
  const int64_t end = attrs.Bool("inclusive") ? size + 1 : size;
  const Ints& allowed = attrs.Get<Ints>("allow");
  for (int64_t i = 0; i < in[0].size; ++i) {
    const int64_t index = in[0].data<int64_t>()[i];
    if ((index >= 0 && index < end) || std::count(allowed.begin(), allowed.end(), index) > 0)
      continue;
    const Shape& shape = *in[0].shape;
    const int loops = static_cast<int>(attrs.Int("loops"));
    const std::string step =
        loops == 0 ? ""
                   : Str(", in step ", i / shape.Count(loops, shape.rank()) % shape[loops - 1]);
    Fail(ErrorKind::kIndex, attrs.String("what"), ' ', index, " is out of range for size ", size,
         step);
  }
  AsVector<int64_t>(out) = AsVector<int64_t>(in[0]);
}

// `loops` counts the leading axes that are the steps of loops, so that an error can name the step.
Value CheckAllSteps(Inputs in, Attrs attrs, const std::vector<bool>&, const Shape&) {
  return Call("check_index", {in[0], in[1]}, attrs.Set("loops", attrs.Int("loops") + 1));
}

const Registered kCheckIndex = Primitive("check_index", CheckedType)
                                   .Arity(2)
                                   .Attr("what", "index")
                                   .Attr("allow", Ints{})
                                   .Attr("inclusive", false)
                                   .Attr("loops", 0)
                                   .Traits(kCanFail)
                                   .Batch(0, CheckAllSteps)
                                   .Reference(CheckReference);

// (table, indices)
ValueInfo GatherType(Inputs in, const Attrs&) {
  CheckIndexType(in[1]);
  Require(in[0].rank() > 0, "the table cannot be 0-d");
  Shape shape = in[1].shape();
  shape.insert(shape.end(), in[0].shape().begin() + 1, in[0].shape().end());
  return {{in[0].dtype(), shape}};
}

void GatherReference(Arrays in, const DenseArray& out, const Attrs&) {
  const int64_t width = out.size / in[1].size;
  VisitDType(out.dtype, [&]<class T>(T) {
    const auto table = AsTable<T>(in[0], in[0].shape->front(), width);
    auto rows = AsTable<T>(out, in[1].size, width);
    rows.setZero();
    for (int64_t i = 0; i < in[1].size; ++i) {
      const int64_t index = in[1].data<int64_t>()[i];
      if (index >= 0 && index < table.rows()) rows.row(i) = table.row(index);
    }
  });
}

const Registered kGather =
    Primitive("gather", GatherType)
        .Arity(2)
        .Traits(kCostly)
        .Batch(1)
        .Reference(GatherReference)
        .Kernel(Device::kCpu, cpu::MakeGatherKernel)
        .Gradient([](const Forward& op, Value dy) {
          return Call("scatter_add", {ZerosLike(op.input(0)), op.input(1), dy});
        });

// (table, indices, rows): the table, with each row added at its index, in order.
ValueInfo ScatterType(Inputs in, const Attrs& attrs) {
  Check(in[0].dtype(), Accepts::kNumbers);
  Require(Compatible(GatherType(in, attrs), in[2].info()), "the rows do not match the indices");
  return {TensorType(in[0].info())};
}

void ScatterReference(Arrays in, const DenseArray& out, const Attrs&) {
  const int64_t width = out.size / out.shape->front();
  VisitDType(out.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, bool>) {
      auto table = AsTable<T>(out, out.shape->front(), width);
      table = AsTable<T>(in[0], table.rows(), width);
      for (int64_t i = 0; i < in[1].size; ++i) {
        const int64_t index = in[1].data<int64_t>()[i];
        if (index >= 0 && index < table.rows()) table.row(index) += AsTable<T>(in[2], 1, width, i);
      }
    }
  });
}

const Registered kScatterAdd = Primitive("scatter_add", ScatterType)
                                   .Arity(3)
                                   .Traits(kCostly)
                                   .Reference(ScatterReference)
                                   .Kernel(Device::kCpu, cpu::MakeScatterAddKernel)
                                   .Gradient([](const Forward& op, Value dy, int input) {
                                     return input == 0 ? dy : Call("gather", {dy, op.input(1)});
                                   });

// The rows of `padding` are zeros, and learn nothing.
Value LookUp(Value ids, Value table, const Attrs& attrs) {
  RequireType(IsInteger(ids.dtype()), "the ids must be integers");
  Require(table.rank() == 2, "the table must be a matrix");
  Value indices =
      Call("check_index", {Cast(ids, DType::kInt64), SizeOf(table, 0).In(ids.builder())});
  for (const int64_t padding : attrs.Get<Ints>("padding"))
    indices = Where(Equal(indices, padding), -1, indices);
  return Call("gather", {table, indices});
}

const Registered kEmbedding = Composite("embedding", LookUp).Attr("padding", Ints{});

}  // namespace
}  // namespace oarlock
