// The passes, each in a file of its own. compile.cc runs them in order.
#pragma once

#include "executor/compiler/ir/calls.h"
#include "executor/compiler/ir/graph.h"

namespace oarlock {

// Makes every use of a value follow its replacement, and then drops the nodes, and the states,
// sequences and outputs of loops, that neither a result nor an effect depends on.
void RemoveDeadCode(Graph& graph);

// Folds constants, applies the algebraic rules of rules.cc, and computes equal values once.
// Lowering does the same as it goes; see simplify/simplifier.h.
void Simplify(Graph& graph);
// The same, without the rules that change rounding.
void SimplifyExactly(Graph& graph);

// Moves out of a loop what is the same in every step.
void HoistInvariants(Graph& graph);

// The same for a `while`.
void HoistFromWhile(Graph& graph);

// In a loop, splits a product with a loop-invariant matrix if its left operand concatenates values
// that depend on the states with values that do not, or if its result is read only in slices. The
// pieces that depend on no state can then leave the loop. For small_tables.h, it splits the
// matrix's gradient too.
void SplitProducts(Graph& graph);

// Has each forward loop stack the values that its gradient loop reads, and passes them to that loop
// as sequences. For a view, the underlying value is stacked, and the gradient loop repeats the
// view.
void KeepForBackward(Graph& graph);

// Moves the sum of a gradient over a loop's steps after the loop, where that turns it into one
// large product. A sum that stays in the loop is accumulated for each batch row separately, so that
// the rows stay independent.
void SinkSums(Graph& graph);

// Computes work for all steps at once: before the loop if it depends on no state, and after the
// loop if no state depends on it. Work moves if it is costly, or so small that a step's overhead
// outweighs it.
void BatchOverTime(Graph& graph);
// Runs each loop inside a loop without states once, for all of that loop's steps.
void BatchLoops(Graph& graph);
// Makes one loop of two that go through the same states. It changes no value.
void MergeLoops(Graph& graph);

// If the device gains from it, splits a backward product outside StaticRNNs that has a long inner
// axis and a small result into a few partial products, which are then added. The main case is a
// weight's gradient, whose inner axis is the batch. Each thread can then take the batch rows that
// it has just computed, and need not read those of other threads.
void SplitLongSums(Graph& graph);

// Has an update in place in a loop wait for the nodes that read the old value.
void DelayUpdates(Graph& graph);

// The stacks of a state before each step and after it differ by one row. Makes them two views of
// one history, so that no step copies its state. Simplify would undo this, so it comes last.
void ShareHistories(Graph& graph);

// Gives every value a layout over a buffer. Views disappear, and copies appear where elements have
// to move. With `place`, a value that only a concat reads is written straight into its part of the
// concat's buffer.
CallGraph AssignBuffers(const Graph& graph, bool place);

// Groups calls into tile programs and the epilogues of products. This never changes a value.
void Fuse(CallGraph& calls);

}  // namespace oarlock
