// Rules for Simplify that apply where a batch reads each row of a table many times, as text does
// the embedding of its alphabet. They multiply the table instead of the many rows read from it:
//
//   product(gather(table, i), w)      =>      gather(product(table, w), i)
#pragma once

#include "executor/compiler/simplify/rules.h"

namespace oarlock {

// Whether the value is a gather, or a view of one, that reads many more rows than its table has.
bool IsFromSmallTable(GraphValue* value);

// table[i] w is (table w)[i].
Value ProductOfSmallTable(const Match& match);
// The gradient of w in table[i] w. It first adds up the rows of dy that have the same index, and
// then multiplies by the transposed table.
Value GradientBySmallTable(const Match& match);
// The gradient of the table, from the same sums.
Value GradientOfSmallTable(const Match& match);

}  // namespace oarlock
