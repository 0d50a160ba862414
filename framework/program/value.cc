#include "framework/program/value.h"

#include <algorithm>
#include <utility>

#include "framework/bools.h"
#include "framework/program/handles.h"
#include "framework/registry.h"

namespace oarlock {

bool ValueInfo::IsConstant() const {
  if (!known || dtype != DType::kInt64) return static_cast<bool>(known);
  const auto elements = known.elements<int64_t>();
  return std::find(elements.begin(), elements.end(), kUnknownElement) == elements.end();
}

Value Builder::Constant(Tensor value) { return AddConstant(WithPlainBools(std::move(value))); }

Value Builder::AddConstant(const Tensor& value) {
  return Emit(*ops::kConstant, {}, {{"value", value}}).front();
}

Values CallMany(std::string_view op, const Values& inputs, Attrs attrs) {
  const auto given = [](Value input) { return static_cast<bool>(input); };
  Require(!inputs.empty() && std::all_of(inputs.begin(), inputs.end(), given), op,
          ": an input is missing");
  return inputs.front().builder().Emit(FindOp(op), inputs, std::move(attrs));
}

Value Call(std::string_view op, const Values& inputs, Attrs attrs) {
  return CallMany(op, inputs, std::move(attrs)).front();
}

}  // namespace oarlock
