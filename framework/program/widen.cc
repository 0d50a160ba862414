#include "framework/program/widen.h"

#include <algorithm>
#include <optional>
#include <string>
#include <variant>

#include "framework/program/handles.h"

namespace oarlock {
namespace {

// The type that an op such as `iota` is asked to give.
std::optional<DType> RequestedType(const Attrs& attrs) {
  const auto* name = std::get_if<std::string>(attrs.Find("dtype"));
  return name != nullptr ? std::optional(DTypeNamed(*name)) : std::nullopt;
}

bool IsWidenedFor(const OpDef& def, DType dtype) {
  return IsStorageType(dtype) && (IsFloat(dtype) || !def.lowering || def.shape_rule);
}

Value CastTo(Value x, DType dtype) {
  return x.dtype() == dtype ? x : Call(ops::kCast, {x}, {{"dtype", TypeAttr(dtype)}});
}

// A cast that is not direct takes two steps, by way of this type.
DType Waypoint(DType from, DType to) {
  if (IsStorageType(from)) return ArithmeticType(from);
  return from == DType::kInt64 && IsFloat(to) ? DType::kFloat64 : ArithmeticType(to);
}

// The one type of all the inputs that compute in `wide`. If they differ, it is `wide`.
DType SharedType(Inputs inputs, DType wide) {
  std::optional<DType> shared;
  for (const Value input : inputs) {
    if (ArithmeticType(input.dtype()) != wide) continue;
    shared = shared.value_or(input.dtype()) == input.dtype() ? input.dtype() : wide;
  }
  return shared.value_or(wide);
}

}  // namespace

bool NeedsWidening(const OpDef& def, Inputs inputs, const Attrs& attrs) {
  if (&def == ops::kCast) return !IsDirectCast(inputs[0].dtype(), attrs.Type("dtype"));
  if (def.Is(kMovesData | kTakesStorageTypes | kLoop) || def.block_rule ||
      (def.Is(kHasEffects) && !def.Is(kCollective)))
    return false;
  const auto is_widened = [&](DType dtype) { return IsWidenedFor(def, dtype); };
  return std::ranges::any_of(inputs, is_widened, &Value::dtype) ||
         is_widened(RequestedType(attrs).value_or(DType::kFloat32));
}

Values EmitWidened(Builder& builder, const OpDef& def, Inputs inputs, Attrs attrs) {
  if (&def == ops::kCast) {
    const DType to = attrs.Type("dtype");
    return {CastTo(CastTo(inputs[0], Waypoint(inputs[0].dtype(), to)), to)};
  }
  const std::optional<DType> requested = RequestedType(attrs);
  Values wide;
  for (const Value x : inputs)
    wide.push_back(IsWidenedFor(def, x.dtype()) ? CastTo(x, ArithmeticType(x.dtype())) : x);
  if (requested) attrs.Set("dtype", TypeAttr(ArithmeticType(*requested)));
  Values outputs = builder.Emit(def, wide, attrs);
  for (Value& y : outputs) y = CastTo(y, requested.value_or(SharedType(inputs, y.dtype())));
  return outputs;
}

}  // namespace oarlock
