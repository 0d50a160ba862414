// Taking parts of an axis, and putting them back.
#include "operators/tensor/slice.h"

#include <algorithm>
#include <numeric>

#include "framework/limits.h"
#include "framework/program/inference.h"
#include "framework/registry.h"
#include "operators/batching.h"
#include "operators/ops.h"

namespace oarlock {

SliceRange ResolveSlice(int64_t size, int64_t start, int64_t stop, int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto resolve = [&](int64_t bound) {
    return std::clamp(bound < 0 ? bound + size : bound, lowest, size + lowest);
  };
  const int64_t distance = resolve(stop) - resolve(start);
  const bool empty = distance == 0 || (distance > 0) != (step > 0);
  return {resolve(start), empty ? 0 : (distance - (step > 0 ? 1 : -1)) / step + 1};
}

Values SplitByLengths(Value x, int axis, const Sizes& lengths) {
  Values parts;
  Size start = 0;
  for (const Size& length : lengths) {
    const Size stop = start.Plus(length);
    parts.push_back(Slice(x, axis, start, stop));
    start = stop;
  }
  return parts;
}

namespace {

// The second input is [start, stop].
ValueInfo SliceType(Inputs in, const Attrs& attrs) {
  const Ints bounds = KnownElements(in[1]);
  Require(bounds.size() == 2, "it takes a start and a stop");
  Require(attrs.Int("step") != 0, "the step cannot be 0");
  Shape shape = in[0].shape();
  int64_t& size = shape[attrs.Axis("axis", shape.rank())];
  const bool known = size != kUnknownSize && in[1].info().IsConstant();
  size = known ? ResolveSlice(size, bounds[0], bounds[1], attrs.Int("step")).count : kUnknownSize;
  return {{in[0].dtype(), shape}};
}

std::optional<Layout> SliceView(const Layout& x, Inputs in, const Attrs& attrs, const Shape&) {
  const Ints bounds = KnownElements(in[1]);
  const int axis = attrs.Axis("axis", x.rank());
  const SliceRange range = ResolveSlice(x.shape[axis], bounds[0], bounds[1], attrs.Int("step"));
  return x.Slice(axis, range.first, range.count, attrs.Int("step"));
}

Value SliceGradient(const Forward& op, Value dy) {
  const Value size = Vector(dy.builder(), {SizeOf(op.input(), op.attrs().Axis("axis", dy.rank()))});
  return Call("unslice", {dy, Concat({op.input(1), size}, 0)}, op.attrs());
}

const Registered kSlice = Primitive("slice", SliceType)
                              .Arity(2)
                              .Attr("axis", 0)
                              .Attr("step", 1)
                              .SizeInput(1)
                              .View(SliceView)
                              .Batch(0, AlongNextAxis("slice"))
                              .Gradient(SliceGradient);

// `unslice` is the gradient of a slice: a tensor of zeros, with the first input at the positions
// that the slice reads. The second input is [start, stop, size of the axis].
ValueInfo UnsliceType(Inputs in, const Attrs& attrs) {
  const Ints bounds = KnownElements(in[1]);
  Require(bounds.size() == 3 && (bounds[2] >= 0 || bounds[2] == kUnknownElement),
          "it takes a start, a stop and a size");
  Require(attrs.Int("step") != 0, "the step cannot be 0");
  Shape shape = in[0].shape();
  shape[attrs.Axis("axis", shape.rank())] = std::max(bounds[2], kUnknownSize);
  return {{in[0].dtype(), shape}};
}

Value Unslice(Value part, Value sizes, const Attrs& attrs) {
  const Ints bounds = KnownElements(sizes);
  const int axis = attrs.Axis("axis", part.rank());
  int64_t step = attrs.Int("step");
  auto [first, count] = ResolveSlice(bounds[2], bounds[0], bounds[1], step);
  Require(part.shape()[axis] == count, "the part does not fit the slice");
  if (count <= 1) {
    first = count == 0 ? 0 : first;
    step = 1;
  } else if (step < 0) {
    part = Slice(part, axis, kEnd, -kEnd, -1);
    first += (count - 1) * step;
    step = -step;
  }
  const auto zeros = [](Value like, int along, int64_t size) {
    Sizes shape = SizesOf(like);
    shape[along] = size;
    return Full(like, shape, 0);
  };
  // Interleaving a few zeros is faster than a scatter.
  constexpr int64_t kLongestInterleavedStep = 8;
  if (step > 1 && step <= kLongestInterleavedStep && part.rank() < kMaxRank) {
    Sizes shape = SizesOf(part);
    shape[axis] = count * step;
    const Value single = Unsqueeze(part, {axis + 1});
    count = std::min(count * step, bounds[2] - first);
    part = Reshape(Concat({single, zeros(single, axis + 1, step - 1)}, axis + 1), shape);
    part = Slice(part, axis, 0, count);
    step = 1;
  }
  if (step == 1) {
    if (count == bounds[2]) return part;
    return Concat({zeros(part, axis, first), part, zeros(part, axis, bounds[2] - first - count)},
                  axis);
  }
  Ints swap(part.rank());
  std::iota(swap.begin(), swap.end(), 0);
  std::swap(swap[0], swap[axis]);
  const Value rows = Transpose(part, swap);
  return Transpose(
      Call("scatter_add", {zeros(rows, 0, bounds[2]), Iota(part, count) * step + first, rows}),
      swap);
}

const Registered kUnslice =
    Composite("unslice", Unslice)
        .Attr("axis", 0)
        .Attr("step", 1)
        .SizeInput(1)
        .Infer(UnsliceType)
        .Gradient([](const Forward& op, Value dy) {
          return Call("slice", {dy, Slice(op.input(1), 0, 0, 2)}, op.attrs());
        });

// Takes one position along an axis, and drops the axis. Unlike a slice's bounds, the index is not
// clamped.
Value Select(Value x, const Attrs& attrs) {
  const int axis = attrs.Axis("axis", x.rank());
  const int64_t index = attrs.Int("index");
  const int64_t size = x.shape()[axis];
  if (size != kUnknownSize && (index < -size || index >= size)) {
    Fail(ErrorKind::kIndex, "index ", index, " is out of range for size ", size);
  }
  const int64_t stop = index == -1 || index == kEnd ? kEnd : index + 1;
  return Squeeze(Slice(x, axis, index, stop), {axis});
}

const Registered kSelect =
    Composite("select", Select).Attr("axis", 0).Attr("index", 0).Traits(kBounded);

// Into `count` equal parts, or into `sections`, of which one may be -1 for the rest.
Values SplitAxis(Inputs in, const Attrs& attrs) {
  const Value x = in[0];
  const int axis = attrs.Axis("axis", x.rank());
  const Size size = SizeOf(x, axis);
  const Ints& sections = attrs.Get<Ints>("sections");
  Sizes lengths;
  if (sections.empty()) {
    constexpr int64_t kMaxParts = 1 << 16;
    const int64_t count = attrs.Int("count");
    Require(count > 0 && count <= kMaxParts, "it cannot make ", count, " parts, only 1 to ",
            kMaxParts);
    Require(!size.is_known() || size.number() % count == 0, "axis ", axis, " does not divide into ",
            count, " parts");
    lengths.assign(count, size.Over(count));
  } else {
    const int64_t longest = kEnd / std::ssize(sections);  // So that their sum cannot overflow.
    for (const int64_t section : sections) {
      Require(section >= -1 && section <= longest, "a section cannot be ", section);
    }
    const auto free = std::count(sections.begin(), sections.end(), -1);
    const int64_t given = std::accumulate(sections.begin(), sections.end(), free);
    Require(free <= 1 &&
                (!size.is_known() || (free == 1 ? given <= size.number() : given == size.number())),
            "the sections ", Shape(sections), " do not add up to axis ", axis);
    for (const int64_t section : sections)
      lengths.push_back(section == -1 ? size.Minus(given) : section);
  }
  return SplitByLengths(x, axis, lengths);
}

// The gradient is one concat. The slices' own rules would instead add up a zero-padded tensor for
// each part.
Values SplitGradient(const Forward& op, Inputs dy) {
  Values parts;
  for (size_t i = 0; i < dy.size(); ++i)
    parts.push_back(dy[i] ? dy[i] : ZerosLike(op.outputs()[i]));
  return {Concat(parts, op.attrs().Int("axis"))};
}

const Registered kSplit = Composite("split", SplitAxis)
                              .Attr("axis", 0)
                              .Attr("count", 1)
                              .Attr("sections", Ints{})
                              .Gradients(SplitGradient)
                              .Traits(kBounded);

}  // namespace
}  // namespace oarlock
