// Which calls can be steps of one tile program.
//
// A tile program sees each tensor as a table: its leading axes are the program's rows, and the rest
// are its columns, whose number differs from tensor to tensor. Steps can share a program if, for
// some number of rows, each row of a step's result depends only on the same row of the results
// before it.
#pragma once

#include <optional>
#include <vector>

#include "framework/program/kernel.h"

namespace oarlock {

// The most calls that one fused group may have.
inline constexpr int kMostFusedCalls = 384;

// Whether the operand exists only inside its group's kernel.
inline bool IsTemporary(const Operand& operand) { return operand.buffer < 0; }

// An operand as a table.
struct Table {
  Layout rows;  // The layout of the leading axes, collapsed. It has the operand's offset.
  int64_t columns;
  int64_t column_stride;
};

std::optional<Table> AsTable(const Layout& layout, int64_t rows);

// The row counts with which the call can be a step of a tile program, in ascending order, or none
// if it cannot be a step. DeviceBackend::CanFuse decides whether a device has code for it.
Ints RowChoices(const PrimitiveCall& call);

// How many consecutive rows the call reduces into one output row. It is 0 unless the call reduces
// across rows. All such calls in a program must agree on this number, and no step can read their
// outputs.
int64_t ReducedRows(const PrimitiveCall& call);

// Rows that are reduced together are split into this many blocks, whose partial results are then
// reduced in order. The split affects rounding, so it depends only on the number of rows.
int64_t BlocksOf(int64_t reduced_rows);

}  // namespace oarlock
