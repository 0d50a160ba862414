// Reading and writing rows by index. The kernels skip an index that is out of range, so they cannot
// fail and may write a weight in place. Reporting such an index is the job of check_index.
#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/cpu/order/index_kernels.h"
#include "operators/cpu/row_kernels.h"
#include "operators/cpu/scatter/scatter_kernel.h"
#include "operators/ops.h"
#include "operators/reference.h"
#include "operators/tensor/index.h"

namespace oarlock {
namespace {

void CheckIndexType(Value indices) {
  RequireType(indices.dtype() == DType::kInt64, "the indices must be int64");
}

// check_index takes (indices, size), checks the indices against the size, and returns them. If
// "reason" is set, an index out of range signals some other bad data, and the error gives that
// reason; see index.h.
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
    const std::string step = StepOf(i, *in[0].shape, attrs);
    Require(attrs.String("reason").empty(), attrs.String("reason"), step);
    FailForIndex(attrs.String("what"), index, size, step);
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
                                   .Attr("reason", "")
                                   .Traits(kCanFail)
                                   .Batch(0, CheckAllSteps)
                                   .Reference(CheckReference)
                                   .Kernel(Device::kCpu, cpu::MakeCheckIndexKernel);

// (table, indices)
ValueInfo GatherType(Inputs in, const Attrs&) {
  CheckIndexType(in[1]);
  Require(in[0].rank() > 0, "the table cannot be 0-d");
  Shape shape = in[1].shape();
  shape.insert(shape.end(), in[0].shape().begin() + 1, in[0].shape().end());
  return {{in[0].dtype(), shape}};
}

void GatherReference(Arrays in, const DenseArray& out, const Attrs&) {
  const int64_t width = out.size / in[1].size * ItemSize(out.dtype);
  const auto table = AsTable<uint8_t>(in[0], in[0].shape->front(), width);
  auto rows = AsTable<uint8_t>(out, in[1].size, width);
  rows.setZero();
  for (int64_t i = 0; i < in[1].size; ++i) {
    const int64_t index = in[1].data<int64_t>()[i];
    if (index >= 0 && index < table.rows()) rows.row(i) = table.row(index);
  }
}

const Registered kGather =
    Primitive("gather", GatherType)
        .Arity(2)
        .Traits(kCostly | kBounded | kTakesStorageTypes)
        .Batch(1)
        .Reference(GatherReference)
        .Kernel(Device::kCpu, cpu::MakeGatherKernel)
        .Gradient([](const Forward& op, Value dy) {
          return Call("scatter_add", {ZerosLike(op.input(0)), op.input(1), dy});
        });

Value Gather(Value table, Value indices) { return Call("gather", {table, indices}); }
Value ScatterAdd(Value table, Value indices, Value rows) {
  return Call("scatter_add", {table, indices, rows});
}

// (table, indices, rows): the table, with each row added at its index. The rows of one index are
// summed first, as accurately as by `sum`, so that many small ones are not lost in a large entry.
ValueInfo ScatterAddType(Inputs in, const Attrs& attrs) {
  Check(in[0].dtype(), Accepts::kNumbers);
  Require(Compatible(GatherType(in, attrs), in[2].info()), "the rows do not match the indices");
  return {TensorType(in[0].info())};
}

template <class Combine>
void ScatterWith(Arrays in, const DenseArray& out, const Combine& combine) {
  const int64_t width = out.size / out.shape->front();
  VisitDType(out.dtype, [&]<class T>(T) {
    auto table = AsTable<T>(out, out.shape->front(), width);
    const auto rows = AsTable<T>(in[2], in[1].size, width);
    for (int64_t i = 0; i < in[1].size; ++i) {
      const int64_t index = in[1].data<int64_t>()[i];
      if (index < 0 || index >= table.rows()) continue;
      for (int64_t j = 0; j < width; ++j)
        table(index, j) = static_cast<T>(combine(table(index, j), rows(i, j)));
    }
  });
}

void ScatterAddReference(Arrays in, const DenseArray& out, const Attrs&) {
  if (!IsFloat(out.dtype)) return ScatterWith(in, out, std::plus());
  const int64_t width = out.size / out.shape->front();
  const std::span indices(in[1].data<int64_t>(), in[1].size);
  Ints order(indices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return indices[i]; });
  VisitFloat(out.dtype, [&]<class T>(T) {
    auto table = AsTable<T>(out, out.shape->front(), width);
    const auto rows = AsTable<T>(in[2], in[1].size, width);
    for (auto begin = order.begin(), end = begin; begin != order.end(); begin = end) {
      const int64_t index = indices[*begin];
      end = std::find_if(begin, order.end(), [&](int64_t i) { return indices[i] != index; });
      for (int64_t j = 0; index >= 0 && index < table.rows() && j < width; ++j) {
        const auto add = [&](double sum, int64_t i) { return sum + rows(i, j); };
        table(index, j) += static_cast<T>(std::accumulate(begin, end, 0.0, add));
      }
    }
  });
}

const Registered kScatterAdd = Primitive("scatter_add", ScatterAddType)
                                   .Aliases(0, 0, 1)
                                   .Arity(3)
                                   .Traits(kCostly)
                                   .Reference(ScatterAddReference)
                                   .Kernel(Device::kCpu, cpu::MakeScatterAddKernel)
                                   .Gradient([](const Forward& op, Value dy, int input) {
                                     return input == 0 ? dy : Gather(dy, op.input(1));
                                   });

// As scatter_add, but "combine" says how rows are combined. With "assign", the last row for an
// index wins. "unique" promises that no index is named twice, which makes the gradient cheaper.
ValueInfo ScatterType(Inputs in, const Attrs& attrs) {
  const std::string& combine = attrs.String("combine");
  Require(
      combine == "assign" || combine == "multiply" || combine == "maximum" || combine == "minimum",
      "it cannot combine by '", combine, "'");
  Require(Compatible(GatherType(in, attrs), in[2].info()), "the rows do not match the indices");
  return {TensorType(in[0].info())};
}

void ScatterReference(Arrays in, const DenseArray& out, const Attrs& attrs) {
  const std::string& combine = attrs.String("combine");
  if (combine == "assign") return ScatterWith(in, out, [](auto, auto b) { return b; });
  if (combine == "multiply") return ScatterWith(in, out, std::multiplies());
  ScatterWith(in, out, [greatest = combine == "maximum"](auto a, auto b) {
    return (greatest ? a > b : a < b) || std::isnan(a) ? a : b;
  });
}

// Overwritten elements get no gradient. Scattering the rows' own numbers shows which row won at
// each index.
Value AssignedGradient(const Forward& op, Value dy, int input) {
  const Value indices = op.input(1);
  if (input == 0) return Call("scatter", {dy, indices, ZerosLike(op.input(2))}, op.attrs());
  if (op.attrs().Bool("unique") || indices.shape().Count() == 1) return Gather(dy, indices);
  Sizes shape = SizesOf(indices);
  const Value numbers = Reshape(Iota(dy, Product(shape)), shape);
  const Value last = Call("scatter", {Full(indices, {SizeOf(dy, 0)}, -1), indices, numbers});
  return Gather(dy, Where(Equal(Gather(last, indices), numbers), indices, -1));
}

// Each factor's gradient is the product of the other factors. Zeros are counted separately, to
// avoid dividing by zero.
Value MultipliedGradient(const Forward& op, Value dy, int input) {
  const auto is_zero = [](Value x) { return Cast(Equal(x, 0), x.dtype()); };
  const auto nonzero = [&](Value x) { return x + is_zero(x); };
  const Value indices = op.input(1);
  Value zeros = ScatterAdd(is_zero(op.input(0)), indices, is_zero(op.input(2)));
  Value product =
      dy * Call("scatter", {nonzero(op.input(0)), indices, nonzero(op.input(2))}, op.attrs());
  if (input == 2) {
    zeros = Gather(zeros, indices);
    product = Gather(product, indices);
  }
  return Where(Equal(zeros, is_zero(op.input(input))), product / nonzero(op.input(input)), 0);
}

// The gradient for "maximum" and "minimum". Equal extremes share it evenly.
Value ChosenGradient(const Forward& op, Value dy, int input) {
  const Value indices = op.input(1);
  const Value kept = Cast(Equal(op.input(0), op.output()), dy.dtype());
  const Value taken = Cast(Equal(op.input(2), Gather(op.output(), indices)), dy.dtype());
  const Value share = dy / ScatterAdd(kept, indices, taken);
  return input == 0 ? kept * share : taken * Gather(share, indices);
}

// The rows' gradient is read from `dy` first, so that the table's can then overwrite `dy`.
Values ScatterGradients(const Forward& op, Inputs dy) {
  const std::string& combine = op.attrs().String("combine");
  const auto rule = combine == "assign"     ? AssignedGradient
                    : combine == "multiply" ? MultipliedGradient
                                            : ChosenGradient;
  Values gradients(3);
  for (const int input : {2, 0}) {
    if (op.Wants(input)) gradients[input] = rule(op, dy[0], input);
  }
  return gradients;
}

const Registered kScatter = Primitive("scatter", ScatterType)
                                .Aliases(0, 0, 1)
                                .Arity(3)
                                .Attr("combine", "assign")
                                .Attr("unique", false)
                                .Traits(kCostly)
                                .Reference(ScatterReference)
                                .Kernel(Device::kCpu, cpu::MakeScatterKernel)
                                .Gradients(ScatterGradients)
                                .Masks();

// The embedding lookup. Ids that are listed in "padding" give rows of zeros, and pass no gradient
// to the table. "sparse" marks the table for a lazy optimizer, and changes nothing here.
Value LookUp(Value ids, Value table, const Attrs& attrs) {
  RequireType(IsInteger(ids.dtype()), "the ids must be integers");
  Require(table.rank() == 2, "the table must be a matrix");
  Value indices =
      Call("check_index", {Cast(ids, DType::kInt64), SizeOf(table, 0).In(ids.builder())});
  for (const int64_t padding : attrs.Get<Ints>("padding"))
    indices = Where(Equal(indices, padding), -1, indices);
  return Call("gather", {table, indices});
}

const Registered kEmbedding = Composite("embedding", LookUp)
                                  .Attr("padding", Ints{})
                                  .Attr("sparse", false)
                                  .Traits(kBounded | kTakesStorageTypes)
                                  .Masks();

}  // namespace
}  // namespace oarlock
