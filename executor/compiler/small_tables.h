// Where a batch reads each row of a table many times, as a text does its alphabet, products are
// taken of the table instead of the rows that were read. These are rules for Simplify.
//
// Every row of the table then takes part, so one that is not finite makes gradients NaN even if no
// index names it.
#pragma once

#include "executor/compiler/rules.h"

namespace oarlock {

// Whether the item holds many more rows of a table than that has.
bool IsFromSmallTable(Item* item);

// table[i] w is (table w)[i].
Value ProductOfSmallTable(const Match& match);
// The gradient of that w: the rows of dy that met one row of the table are added first.
Value GradientBySmallTable(const Match& match);
// The gradient of the table, from the same sums.
Value GradientOfSmallTable(const Match& match);

}  // namespace oarlock
