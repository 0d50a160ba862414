// Ordering and searching. NaN comes after every number, and equal elements keep their order.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/checks.h"
#include "operators/cpu/order/search_kernel.h"
#include "operators/cpu/order/sort_kernel.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// The type of `count` positions in each row of `x`, of which none ranks above `end`.
ValueInfo PositionsType(Value x, int64_t count, int64_t end) {
  Shape shape = x.shape();
  Require(shape.back() == kUnknownSize || end <= shape.back(), "it cannot take ", end, " of ",
          shape.back(), " elements");
  shape.back() = count;
  return {{DType::kInt64, shape}};
}

// Takes (x, [count]). For each row along the last axis, returns the positions of the first `count`
// elements in sorted order.
ValueInfo OrderType(Inputs in, const Attrs&) {
  const Shape count = ShapeFrom(in[1]);
  Require(in[0].rank() > 0 && count.rank() == 1, "it takes rows and one count");
  return PositionsType(in[0], count[0], count[0]);
}

template <class T>
bool Precedes(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

// Fills `chosen` with the first positions in the order `before`. The best so far form a heap in
// `chosen`, with the worst on top, so this needs no other memory and takes O(size log count).
// `before` is a total order, so the result is the same with any standard library.
template <class Before>
void Choose(std::span<int64_t> chosen, int64_t size, const Before& before) {
  std::iota(chosen.begin(), chosen.end(), 0);
  if (std::ssize(chosen) < size) std::make_heap(chosen.begin(), chosen.end(), before);
  for (int64_t i = std::ssize(chosen); i < size; ++i) {
    if (!before(i, chosen.front())) continue;
    std::pop_heap(chosen.begin(), chosen.end(), before);
    chosen.back() = i;
    std::push_heap(chosen.begin(), chosen.end(), before);
  }
  std::sort(chosen.begin(), chosen.end(), before);
}

void OrderReference(std::span<const DenseArray> in, const DenseArray& out, const Attrs& attrs) {
  const int64_t size = in[0].shape->back();
  const int64_t count = out.shape->back();
  const bool descending = attrs.Bool("descending");
  VisitDType(in[0].dtype, [&]<class T>(T) {
    for (int64_t row = 0; row < out.size / count; ++row) {
      const T* x = in[0].data<T>() + row * size;
      Choose(std::span(out.data<int64_t>() + row * count, count), size,
             [x, descending](int64_t i, int64_t j) {
               const T a = x[descending ? j : i];
               const T b = x[descending ? i : j];
               return Precedes(a, b) || (i < j && !Precedes(b, a));
             });
    }
  });
}

const Registered kArgSort = Primitive("argsort", OrderType)
                                .Arity(2)
                                .Attr("descending", false)
                                .SizeInput(1)
                                .Traits(kCostly | kDenseInputs)
                                .Batch(0)
                                .Reference(OrderReference)
                                .Kernel(Device::kCpu, cpu::MakeSortKernel);

// Takes (x, [skipped, count]). As argsort, but it leaves out the first elements, which need not be
// sorted then.
ValueInfo SelectedType(Inputs in, const Attrs&) {
  const Shape ranks = ShapeFrom(in[1]);
  Require(in[0].rank() > 0 && ranks.rank() == 2, "it takes rows and two counts");
  const int64_t skipped = std::min(ranks[0], kEnd - std::max<int64_t>(ranks[1], 0));
  return PositionsType(in[0], ranks[1], skipped + ranks[1]);
}

Value SelectRanks(Value x, Value ranks, const Attrs& attrs) {
  const Size skipped(Slice(ranks, 0, 0, 1));
  const Size end = skipped.Plus(Size(Slice(ranks, 0, 1, 2)));
  return Slice(Call("argsort", {x, Vector(x.builder(), {end})}, attrs), -1, skipped, end);
}

const Registered kArgSelect = Composite("arg_select", SelectRanks)
                                  .Attr("descending", false)
                                  .SizeInput(1)
                                  .Infer(SelectedType)
                                  .Traits(kCostly | kDenseInputs)
                                  .Batch(0)
                                  .Kernel(Device::kCpu, cpu::MakeSortKernel);

// (x, k): the k largest or smallest elements along `axis`, in order, and their positions.
Values TopK(Inputs in, const Attrs& attrs) {
  const Value x = in[0];
  const int axis = attrs.Axis("axis", x.rank());
  const int last = x.rank() - 1;
  const Size count(in[1]);
  const auto selected = [&] {
    const Value order =
        Call("argsort", {WithAxisMoved(x, axis, last), Vector(x.builder(), {count})},
             {{"descending", attrs.Bool("largest")}});
    return WithAxisMoved(order, last, axis);
  };
  const bool is_maximum = count.is_known() && count.number() == 1 && attrs.Bool("largest") &&
                          x.shape()[axis] > 0 && IsFloat(x.dtype());
  const Value positions = is_maximum ? ArgMax(x, axis, kKeepDims) : selected();
  return {Call("take_along_axis", {x, positions}, {{"axis", axis}}), positions};
}

const Registered kTopK = Composite("topk", TopK).Arity(2).Attr("axis", -1).Attr("largest", true);

// -1 - x reverses the order of integers without overflow. As with argmax, a NaN wins.
Value ArgMin(Value x, const Attrs& attrs) {
  return Call("argmax", {IsFloat(x.dtype()) ? -x : -1 - Cast(x, DType::kInt64)}, attrs);
}

const Registered kArgMin = Composite("argmin", ArgMin).Attr("axis", -1);

// Takes (sorted, values). Returns how many elements of a sorted row are less than each value, or
// with `right` less than or equal. There is one sorted row for all values, or one for each row of
// values.
ValueInfo PlacesType(Inputs in, const Attrs&) {
  CommonType(in, Accepts::kNumbers);
  const int last = in[0].rank() - 1;
  Require(last == 0 || (last > 0 && in[1].rank() == in[0].rank() &&
                        Compatible(in[0].shape().Sub(0, last), in[1].shape().Sub(0, last))),
          "it takes one sorted row, or one for each row of the values");
  return {{DType::kInt64, in[1].shape()}};
}

Value Precedes(Value a, Value b) {
  return Call("logical_or", {a < b, Equal(a, a) & NotEqual(b, b)});
}

// An unrolled binary search. The number of rounds is known only in a plan.
Value Places(Value sorted, Value values, const Attrs& attrs) {
  const int64_t size = sorted.shape().back();
  Value count = BroadcastTo(Size(0).In(values.builder()), SizesOf(values));
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(size)); step > 0; step /= 2) {
    const Value more = Minimum(count + step, size);
    const Value pivot = sorted.rank() == 1
                            ? Call("gather", {sorted, more - 1})
                            : Call("take_along_axis", {sorted, more - 1}, {{"axis", -1}});
    count = attrs.Bool("right") ? Where(Precedes(values, pivot), count, more)
                                : Where(Precedes(pivot, values), more, count);
  }
  return count;
}

Value PlacesInAllSteps(Inputs in, const Attrs& attrs, const std::vector<bool>& has_steps,
                       const Shape& output) {
  if (!has_steps[0] && in[0].rank() == 1) return Call("searchsorted", {in[0], in[1]}, attrs);
  Values inputs = WithSteps(in, has_steps, output[0]);
  if (inputs[0].rank() == 2)
    inputs[1] = Reshape(inputs[1], {output[0], output.Count(1, output.rank())});
  return Reshape(Call("searchsorted", inputs, attrs), SizesOf(output));
}

const Registered kSearchSorted = Composite("searchsorted", Places)
                                     .Attr("right", false)
                                     .Infer(PlacesType)
                                     .Traits(kDenseInputs)
                                     .Batch(kAnyInput, PlacesInAllSteps)
                                     .Kernel(Device::kCpu, cpu::MakeSearchKernel);

}  // namespace
}  // namespace oarlock
