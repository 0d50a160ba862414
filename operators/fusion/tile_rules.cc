#include "operators/cpu/tile_rules.h"

#include <algorithm>
#include <bit>

#include "framework/registry.h"
#include "operators/cpu/vector_library.h"

namespace oarlock::cpu {
namespace {

// Beyond its last axis, a row takes in more axes only up to this many elements: past that, a few
// rows of temporaries no longer fit in L1.
constexpr int64_t kWidestJoinedRow = 2048;
// A tensor of at most this many elements may be a single row.
constexpr int64_t kSmallTensor = 256;

// A tile of fewer elements costs more to find than to compute.
constexpr int64_t kLeastTile = 64;

// Whether a tile would hold next to nothing, since it ends where an input's rows jump.
bool IsChoppy(const PrimitiveCall& call, int64_t rows) {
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
         (FoldedRows(call) != 0 || readable(call.output));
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

int64_t FoldedRows(const PrimitiveCall& call) {
  if (!call.def->Is(kReduction)) return 0;
  const Shape& shape = call.inputs[0].shape();
  const int end = static_cast<int>(call.attrs.Int("end"));
  return shape.Count(end, shape.rank()) == 1
             ? 0
             : shape.Count(static_cast<int>(call.attrs.Int("begin")), end);
}

int64_t BlocksOf(int64_t folded_rows) {
  constexpr int64_t kShortestBlock = 32;
  constexpr int64_t kMostBlocks = 32;
  constexpr int64_t kLongestBlock = 8192;
  const auto blocks =
      std::bit_floor<uint64_t>(std::clamp<int64_t>(folded_rows / kShortestBlock, 1, kMostBlocks));
  return std::max(static_cast<int64_t>(blocks), folded_rows / kLongestBlock);
}

Ints RowChoices(const PrimitiveCall& call) {
  if (!call.def->Is(kElementwise | kReduction) || call.inputs[0].size() == 0 ||
      ActiveLibrary().find({call.def->name, call.inputs.back().dtype, call.output.dtype}) ==
          nullptr) {
    return {};
  }
  const Shape& shape = call.inputs[0].shape();
  if (call.def->Is(kReduction)) {
    const int64_t rows =
        shape.Count(0, static_cast<int>(call.attrs.Int(FoldedRows(call) != 0 ? "end" : "begin")));
    return Fits(call, rows) ? Ints{rows} : Ints{};
  }
  Ints choices;
  for (int split = 0; split <= shape.rank(); ++split) {
    const int64_t rows = shape.Count(0, split);
    const int64_t columns = shape.Count(split, shape.rank());
    const bool natural = split > 0 && split >= shape.rank() - 1;
    if (!natural && columns > (split == 0 ? kSmallTensor : kWidestJoinedRow)) continue;
    if ((choices.empty() || choices.back() != rows) && Fits(call, rows)) choices.push_back(rows);
  }
  const auto choppy = [&](int64_t rows) { return IsChoppy(call, rows); };
  if (shape.Count() > kWidestJoinedRow && !std::ranges::all_of(choices, choppy))
    std::erase_if(choices, choppy);
  return choices;
}

}  // namespace oarlock::cpu
