// Which calls can be steps of one tile program.
//
// A tile program sees each tensor as a table: its leading axes are the program's rows, and the rest
// are its columns, whose number differs from tensor to tensor. Steps can share a program if, for
// some number of rows, each row of a step's result depends only on the same row of the results
// before it.
#pragma once

#include <optional>
#include <vector>

#include "framework/kernel.h"

namespace oarlock::cpu {

// An operand as a table.
struct Table {
  Layout rows;  // Collapsed; its offset is the operand's.
  int64_t columns;
  int64_t column_stride;
};

std::optional<Table> AsTable(const Layout& layout, int64_t rows);

// The numbers of rows with which the call can be a step, in rising order. None if it cannot be one.
Ints RowChoices(const PrimitiveCall& call);

// How many rows in turn a call folds into one row of its output, or 0 if it folds no columns. All
// such calls of a program must agree on this, and no step can read what they write.
int64_t FoldedRows(const PrimitiveCall& call);

// Rows that are folded together are cut into this many blocks, whose folds are then folded in
// order. The cut affects rounding, so it depends on the number of rows alone.
int64_t BlocksOf(int64_t folded_rows);

}  // namespace oarlock::cpu
