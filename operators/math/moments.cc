#include "operators/math/moments.h"

#include "operators/math/statistics.h"
#include "operators/ops.h"

namespace oarlock {

Sets SetsAlong(Value x, const std::vector<bool>& reduced) {
  Value first = StopGradient(x);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis]) first = Slice(first, axis, 0, 1);
  }
  const auto reduce = [reduced](const char* reduction, Value y) {
    return Reduce(reduction, y, reduced);
  };
  return {reduce, CountOf(x, reduced), reduce("reduce_sum", first)};
}

Value Moments::InverseDeviation(double epsilon) const {
  return 1 / Sqrt(variance + scale * epsilon * scale);
}

Moments MomentsOf(Value x, const Sets& sets) {
  const bool single = x.dtype() == DType::kFloat32;
  const double wide_spread = single ? 0x1p30 : 0x1p400;
  const double shrink = single ? 0x1p-80 : 0x1p-600;

  // The mean is computed as an offset from one member of the set, so the offset is exactly 0 for a
  // constant input. Dividing before summing keeps the sum from overflowing.
  const Value count = Maximum(sets.count, 1);
  const Value share = 1 / count;
  const Value differences = x * share - sets.member * share;
  const Value offset = sets.reduce("reduce_sum", differences);
  const Value mean = sets.member + offset;
  // Estimate how widely the set spreads. An element far above the member shows in the first term,
  // and one far below it in the second.
  const Value spread =
      sets.reduce("reduce_max", StopGradient(differences)) * (count * 2) - StopGradient(offset);
  const Value scale = Where(spread > wide_spread, Term(shrink).Like(x), 1);
  const Value centred = x * scale - mean * scale;
  const Value squares = sets.reduce("reduce_sum", centred * centred);
  return {mean, scale, centred, squares, squares / count};
}

}  // namespace oarlock
