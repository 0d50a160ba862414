#include "executor/compiler/simplify/used_rows.h"

#include <algorithm>
#include <optional>

#include "executor/compiler/simplify/sparse_sums.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "operators/ops.h"
#include "operators/tensor/rearrange.h"
#include "operators/training/updates.h"

namespace oarlock {
namespace {

// A table that is zero except in some rows. `sums` has a row for each id, since a plan must know
// its size. The first of equal ids has the sum of their rows, and the others have zeros.
struct UsedRows {
  Value table;
  Value ids;
  Value sums;

  // For each of `wanted`, the position of the first equal id, or -1 if the table has no such row.
  Value Find(Value wanted) const {
    const int64_t count = ids.shape()[0];
    const Value order = Call("argsort", {ids, Vector(ids.builder(), {count})});
    const Value sorted = Call(ops::kGather, {ids, order});
    const Value place = Minimum(Call("searchsorted", {sorted, wanted}), count - 1);
    Value found = Equal(Call(ops::kGather, {sorted, place}), wanted);
    found = found & (wanted >= 0);
    found = found & (wanted < table.shape()[0]);
    return Where(found, Call(ops::kGather, {order, place}), -1);
  }

  // The ids, with -1 for each repeat. A gather or a scatter skips those.
  Value Distinct() const {
    const Value first = Find(ids);
    return Where(Equal(first, Iota(ids, ids.shape()[0])), ids, -1);
  }

  // The table with these rows in place of `sums`.
  Value With(Value rows) const { return Call(ops::kScatterAdd, {ZerosLike(table), ids, rows}); }
};

// Returns nothing unless the used rows cost less than the whole table, by the factor `margin`. The
// sums are rounded as they would be in the table.
std::optional<UsedRows> UsedRowsOf(GraphBuilder& builder, Value table, int64_t margin = 1) {
  const auto terms = RowsScatteredIntoZeros(GraphBuilder::Unwrap(table));
  if (!terms) return {};
  int64_t count = 0;
  for (const Node* term : *terms) count += term->inputs[1]->size();
  const int64_t width = table.shape().Count(1, table.rank());
  const int64_t cost =
      frozen::kUsedRowsCallCost + count * (frozen::kUsedRowCost + frozen::kUsedElementCost * width);
  if (count == 0 || margin * cost > table.shape().Count()) return {};

  Values ids;
  for (const Node* term : *terms) ids.push_back(Flattened(builder.Wrap(term->inputs[1])));
  UsedRows used{table, Concat(ids, 0), Full(table, SizesWith(table, 0, count), 0)};
  const Value places = used.Find(used.ids);
  int64_t start = 0;
  for (const Node* term : *terms) {
    const GraphValue& own = *term->inputs[1];
    const Value slots = Reshape(Slice(places, 0, start, start + own.size()), SizesOf(own.shape));
    used.sums = Call(ops::kScatterAdd, {used.sums, slots, builder.Wrap(term->inputs[2])});
    start += own.size();
  }
  return used;
}

Values UpdateUsedRows(GraphBuilder& builder, const OpDef& def, Inputs inputs, const Attrs& attrs,
                      IdleRows idle) {
  const Value gradient = inputs[update_input::kGradient];
  Ints kept = {update_input::kParameter};
  for (size_t i = update_input::kFirstState; i < inputs.size(); ++i) kept.push_back(i);
  const auto is_table = [&](int64_t i) { return inputs[i].shape() == gradient.shape(); };
  if (inputs[update_input::kRate].rank() > 0 || inputs[update_input::kStep].rank() > 0 ||
      !std::ranges::all_of(kept, is_table))
    return {};
  // If the whole table is updated anyway, only the writing and reading of its gradient is saved.
  const auto used = UsedRowsOf(builder, gradient, idle == IdleRows::kStay ? 1 : 3);
  if (!used) return {};

  const Value ids = used->Distinct();
  Values of_rows(inputs.begin(), inputs.end());
  of_rows[update_input::kGradient] = used->sums;
  Values tables;
  for (const int64_t i : kept) {
    of_rows[i] = Call(ops::kGather, {inputs[i], ids});
    tables.push_back(inputs[i]);
  }
  const Values rows = builder.Emit(def, of_rows, attrs);
  if (idle == IdleRows::kChange) {
    Values of_tables(inputs.begin(), inputs.end());
    of_tables[update_input::kGradient] = ZerosLike(gradient);
    tables = builder.Emit(def, of_tables, attrs);
  }
  for (size_t i = 0; i < tables.size(); ++i)
    tables[i] = Call(ops::kScatter, {tables[i], ids, rows[i]}, {{"unique", true}});
  return tables;
}

// For an op with an output for each of its first `count` inputs, in which zeros stay zeros and have
// no effect on the rest.
Values MapUsedRows(GraphBuilder& builder, const OpDef& def, Inputs inputs, const Attrs& attrs,
                   size_t count) {
  std::vector<std::optional<UsedRows>> used;
  Values of_rows(inputs.begin(), inputs.end());
  for (size_t i = 0; i < count; ++i) {
    if (const auto& own = used.emplace_back(UsedRowsOf(builder, inputs[i]))) of_rows[i] = own->sums;
  }
  Values outputs = builder.Emit(def, of_rows, attrs);
  for (size_t i = 0; i < count; ++i) {
    if (const auto& own = used[i]) outputs[i] = own->With(outputs[i]);
  }
  return outputs;
}

bool BoundsHoldZero(Value low, Value high) {
  const auto is_number = [](Value x) { return x.rank() == 0 && x.info().IsConstant(); };
  return is_number(low) && is_number(high) && low.info().known.At<double>(0) <= 0 &&
         high.info().known.At<double>(0) >= 0;
}

}  // namespace

Values OnUsedRows(GraphBuilder& builder, const OpDef& def, Inputs inputs, const Attrs& attrs) {
  if (const std::optional<IdleRows> idle = IdleRowsOf(def, attrs))
    return UpdateUsedRows(builder, def, inputs, attrs, *idle);
  if (def.name == "clip_by_global_norm")
    return MapUsedRows(builder, def, inputs, attrs, inputs.size());
  if ((def.name == "clip" && BoundsHoldZero(inputs[1], inputs[2])) ||
      (&def == ops::kMultiply && inputs[1].rank() == 0))
    return MapUsedRows(builder, def, inputs, attrs, 1);
  if (&def != ops::kGather) return {};
  const auto used = UsedRowsOf(builder, inputs[0]);
  return used ? Values{Call(ops::kGather, {used->sums, used->Find(inputs[1])})} : Values();
}

}  // namespace oarlock
