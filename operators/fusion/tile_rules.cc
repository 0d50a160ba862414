#include "operators/fusion/tile_rules.h"

#include <algorithm>
#include <bit>

#include "framework/program/frozen_costs.h"
#include "framework/registry.h"
#include "operators/fusion/elementwise_ops.h"

namespace oarlock {
namespace {

// A row may span more than the last axis only up to this many elements. With wider rows, a few rows
// of temporaries no longer fit in L1.
constexpr int64_t kWidestMergedRow = 2048;
// A tensor of at most this many elements may be a single row.
constexpr int64_t kSmallTensor = 256;

// For a tile with fewer elements, computing its addresses costs more than the arithmetic.
constexpr int64_t kLeastTile = 64;

// Whether tiles would be tiny. A tile must end wherever an input's rows stop being evenly spaced.
bool HasShortRuns(const PrimitiveCall& call, int64_t rows) {
  return std::ranges::any_of(call.inputs, [&](const Operand& input) {
    const std::optional<Table> table = AsTable(input.layout, rows);
    return table && table->rows.rank() > 1 &&
           table->rows.shape.back() * table->columns < kLeastTile;
  });
}

bool Fits(const PrimitiveCall& call, int64_t rows) {
  const auto readable = [&](const Operand& input) {
    return AsTable(input.layout, rows).has_value();
  };
  return std::all_of(call.inputs.begin(), call.inputs.end(), readable) &&
         (ReducedRows(call) != 0 || readable(call.output()));
}

}  // namespace

std::optional<Table> AsTable(const Layout& layout, int64_t rows) {
  int split = 0;
  int64_t count = 1;
  while (count < rows && split < layout.rank()) count *= layout.shape[split++];
  if (count != rows) return std::nullopt;
  const Layout columns = layout.Collapse(split, layout.rank());
  if (columns.rank() > 1) return std::nullopt;
  const bool one = columns.rank() == 0;
  return Table{layout.Collapse(0, split), one ? 1 : columns.shape[0], one ? 1 : columns.strides[0]};
}

int64_t ReducedRows(const PrimitiveCall& call) {
  if (!call.def->Is(kReduction)) return 0;
  const Shape& shape = call.inputs[0].shape();
  const int end = static_cast<int>(call.attrs.Int("end"));
  // A single column could be reduced as a row, which is faster but adds in another order. The
  // columns may be a batch, so that is done only where the order cannot matter.
  const bool rounds = IsFloat(call.output().dtype) && call.def->elementwise == ElementwiseOp::kAdd;
  const bool as_rows = rounds ? end == shape.rank() : shape.Count(end, shape.rank()) == 1;
  return as_rows ? 0 : shape.Count(static_cast<int>(call.attrs.Int("begin")), end);
}

int64_t BlocksOf(int64_t reduced_rows) {
  const auto blocks = std::bit_floor<uint64_t>(std::clamp<int64_t>(
      reduced_rows / frozen::kShortestColumnBlock, 1, frozen::kMostShortColumnBlocks));
  return std::max(static_cast<int64_t>(blocks), reduced_rows / frozen::kLongestColumnBlock);
}

Ints RowChoices(const PrimitiveCall& call) {
  if (!call.def->elementwise || call.inputs[0].size() == 0) return {};
  const Shape& shape = call.inputs[0].shape();
  if (call.def->Is(kReduction)) {
    const int64_t rows =
        shape.Count(0, static_cast<int>(call.attrs.Int(ReducedRows(call) != 0 ? "end" : "begin")));
    return Fits(call, rows) ? Ints{rows} : Ints{};
  }
  Ints choices;
  for (int split = 0; split <= shape.rank(); ++split) {
    const int64_t rows = shape.Count(0, split);
    const int64_t columns = shape.Count(split, shape.rank());
    const bool natural = split > 0 && split >= shape.rank() - 1;
    if (!natural && columns > (split == 0 ? kSmallTensor : kWidestMergedRow)) continue;
    if ((choices.empty() || choices.back() != rows) && Fits(call, rows)) choices.push_back(rows);
  }
  const auto has_short_runs = [&](int64_t rows) { return HasShortRuns(call, rows); };
  if (shape.Count() > kWidestMergedRow && !std::ranges::all_of(choices, has_short_runs))
    choices.EraseIf(has_short_runs);
  return choices;
}

}  // namespace oarlock
