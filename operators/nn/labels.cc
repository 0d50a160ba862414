// Turning class numbers and lengths into rows.
#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

// 0, 1, ..., count - 1.
Value Positions(Value count) { return Iota(count, Size(count)); }

// Adds a last axis of `classes` elements.
Value OneHot(Value labels, Value classes, const Attrs& attrs) {
  Check(labels.dtype(), Accepts::kIntegers);
  const Value checked =
      Call("check_index", {Cast(labels, DType::kInt64), Size(classes).In(labels.builder())},
           {{"what", "label"}});
  return Cast(Equal(Unsqueeze(checked, {-1}), Positions(classes)), attrs.Type("dtype"));
}

const Registered kOneHot =
    Composite("one_hot", OneHot).Attr("dtype", TypeAttr(DType::kFloat32)).Traits(kBounded);

// Adds a last axis of `width` elements, of which the first `lengths` are 1.
Value SequenceMask(Value lengths, Value width, const Attrs& attrs) {
  Check(lengths.dtype(), Accepts::kIntegers);
  return Cast(Positions(width) < Unsqueeze(Cast(lengths, DType::kInt64), {-1}),
              attrs.Type("dtype"));
}

const Registered kSequenceMask = Composite("sequence_mask", SequenceMask)
                                     .Attr("dtype", TypeAttr(DType::kInt64))
                                     .Traits(kBounded);

// Label smoothing: mixes a fraction `epsilon` of a prior into the labels. The prior is the second
// input, or by default the uniform distribution along `axis`.
Value SmoothLabels(Inputs in, const Attrs& attrs) {
  const Value labels = in[0];
  const double epsilon = attrs.Float("epsilon");
  CommonType(in, Accepts::kFloats);
  Require(epsilon >= 0 && epsilon <= 1, "the smoothing must be between 0 and 1, not ", epsilon);
  const Size classes = SizeOf(labels, attrs.Axis("axis", labels.rank()));
  const Value prior =
      in.size() == 2 ? in[1] : 1 / Cast(classes.In(labels.builder()), labels.dtype());
  return labels * (1 - epsilon) + prior * epsilon;
}

const Registered kLabelSmooth =
    Composite("label_smooth", SmoothLabels).Arity(1, 2).Attr("epsilon", 0.1).Attr("axis", -1);

}  // namespace
}  // namespace oarlock
