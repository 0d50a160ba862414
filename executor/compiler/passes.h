// The passes, each in the file of its name. compile.cc runs them in order.
#pragma once

#include "executor/compiler/calls.h"
#include "executor/compiler/graph.h"

namespace oarlock {

// Makes every use of an item follow its replacement, and then drops the nodes, and the states,
// sequences and outputs of loops, that neither a result nor an effect depends on.
void RemoveDeadCode(Graph& graph);

// Folds constants, applies the algebraic rules of rules.cc, and computes equal values once.
void Simplify(Graph& graph);
// The same, without the rules that change rounding.
void SimplifyExactly(Graph& graph);

// Moves out of a loop what is the same in every step.
void HoistInvariants(Graph& graph);

// In a loop, cuts a product with a fixed matrix where its left operand joins values that depend on
// the states with values that do not, and where its result is only read in slices. The pieces that
// the states have no part in can then leave the loop. For small_tables.h, it cuts the matrix's
// gradient too.
void SplitProducts(Graph& graph);

// Has each forward loop stack the values that its gradient loop reads, and hands them over as
// sequences. A view is taken again rather than kept.
void KeepForBackward(Graph& graph);

// Computes a gradient that a loop sums over its steps after the loop, where that makes it one large
// product. What stays is summed for each batch row apart, so that the rows stay independent.
void SinkSums(Graph& graph);

// Computes for all steps at once, before or after a loop, what does not depend on its states or
// what they do not depend on, if it is costly or so small that a step's overhead outweighs it.
void BatchOverTime(Graph& graph);

// On a CPU, cuts a product of the root that has a long inner size and a small result into a batch
// of a few, which are then added. That is a weight's gradient above all. Threads then share it by
// the rows of the batch that each has just computed, and need not read those of the others.
void SplitLongSums(Graph& graph);

// The stacks of a state before each step and after it differ by one row. Makes them two views of
// one history, so that no step copies its state. Simplify would undo this, so it comes last.
void ShareHistories(Graph& graph);

// Gives every value a layout over a buffer. Views disappear, and copies appear where elements have
// to move. With `place`, a value that only a concat reads is written straight into its place there.
CallGraph AssignBuffers(const Graph& graph, bool place);

// Marks the loops whose steps are nothing but arithmetic on a few numbers; see cpu/scalar_loop.h.
void FindScalarLoops(CallGraph& calls);

// Runs the root's calls that read only constants, and packs the constant weights of products and
// convolutions. Plans share the results; see derived_constants.h.
void Precompute(CallGraph& calls);

// Packs the fixed right operand of a product in a loop once, before the loop.
void PackWeights(CallGraph& calls);

// Groups calls into tile programs and the epilogues of products. This never changes a value.
void Fuse(CallGraph& calls);

}  // namespace oarlock
