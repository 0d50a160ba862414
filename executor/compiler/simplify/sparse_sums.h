// Rules for the gradient of reading a few rows. That gradient is a large tensor of zeros with those
// rows added, and backward adds up one such tensor for each read. These rules add the rows to the
// sum in place, so that a read costs as little backward as it does forward:
//
//   d = scatter_add(zeros, i, rows)
//   s = sum + d                          =>      s = scatter_add(sum, i, rows)
#pragma once

#include <optional>
#include <vector>

#include "executor/compiler/simplify/rules.h"

namespace oarlock {

// The scatter_add nodes that make up a large table which is otherwise zero, if it is such a table.
std::optional<std::vector<const Node*>> RowsScatteredIntoZeros(GraphValue* table);

// For a term that is scattered into zeros.
Value AddScatteredRows(const Match& match);
// For a term that is a small part between zeros, as the gradient of a slice is.
Value AddPaddedPart(const Match& match);
// Rewrites table - gradient * rate, where the gradient is zero in most rows, as a scatter into the
// rows that were used.
Value DescendUsedRows(const Match& match);
// Reads a param's table from before a write to one row, so that a gradient need not repeat the
// write.
Value RowAfterWrite(const Match& match);

// Whether the value is a view of a table with a few of its rows changed, or of a loop's large
// state.
bool ChangesFewRows(GraphValue* value);

}  // namespace oarlock
