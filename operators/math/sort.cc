// Ordering and searching. NaN comes after every number, and equal elements keep their order.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"

namespace oarlock {
namespace {

// Takes (x, [count]). For each row along the last axis, returns the positions of the first `count`
// elements in sorted order.
ValueInfo OrderType(Inputs in, const Attrs&) {
  const Shape count = ShapeFrom(in[1]);
  Shape shape = in[0].shape();
  Require(shape.rank() > 0 && count.rank() == 1, "it takes rows and one count");
  Require(shape.back() == kUnknownSize || count[0] <= shape.back(), "it cannot take ", count[0],
          " of ", shape.back(), " elements");
  shape.back() = count[0];
  return {{DType::kInt64, shape}};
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
                                .Traits(kCostly)
                                .Batch(0)
                                .Reference(OrderReference);

// (x, k): the k largest or smallest elements along `axis`, in order, and their positions.
Values TopK(Inputs in, const Attrs& attrs) {
  const Value x = in[0];
  const int axis = attrs.Axis("axis", x.rank());
  const int last = x.rank() - 1;
  const Value order =
      Call("argsort", {WithAxisMoved(x, axis, last), Vector(x.builder(), {Size(in[1])})},
           {{"descending", attrs.Bool("largest")}});
  const Value positions = WithAxisMoved(order, last, axis);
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

const Registered kSearchSorted =
    Composite("searchsorted", Places).Attr("right", false).Infer(PlacesType);

}  // namespace
}  // namespace oarlock
