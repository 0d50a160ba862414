// Runs an optimizer's ops on the rows of a large table that a batch has used. The gradient of such
// a table is those rows scattered into zeros, and no op here builds it:
//
//   g = scatter_add(zeros, i, rows)            u, sums = the distinct ids of i, and their rows'
//   sums p, m = adagrad(p, g, m)           =>       q, n = adagrad(gather(p, u), sums, gather(m,
//   u))
//                                              p, m = scatter(p, u, q), scatter(m, u, n)
//
// An update that also changes idle rows, as Adam's does, runs once more: on the whole table, with a
// gradient of 0, before the scatters. Clipping and scaling give rows scattered into zeros again.
//
// Plain gradient descent needs no distinct ids, and has a rule of its own in sparse_sums.h.
#pragma once

#include "executor/compiler/ir/graph_builder.h"

namespace oarlock {

// Writes the op in that form and returns its outputs, or returns none if it has no such form.
Values OnUsedRows(GraphBuilder& builder, const OpDef& def, Inputs inputs, const Attrs& attrs);

}  // namespace oarlock
