// A matrix of [rows, columns] that is stored as the CPU's product reads it: in panels of a few
// columns each, as a tensor of [panels, at least as many rows, columns in a panel]. A predictor
// holds its weights only in this form. The op below gives the matrix back, so that the program
// still means the same, and the compiler lets products, convolutions and lookups read the panels
// directly.
#pragma once

#include "framework/registry.h"

namespace oarlock {

// Its attributes are "rows", "columns", and "transposed" for the matrix's transpose. Programs that
// have it are never saved, so it is not in the registry.
const OpDef& FromPanels();

// Gathers columns of the matrix, as `gather` would rows of its transpose.
Value GatherColumns(Value panels, const Attrs& attrs, Value indices);

}  // namespace oarlock
