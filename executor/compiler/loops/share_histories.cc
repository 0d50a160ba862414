// The stack of a state's values before each step and the stack of those after it differ by one row.
// This pass makes them two slices of one history, so that no step copies its state:
//
//   olds, news = loop(h = h0) {            rows = loop(h = h0) { h = f(h); stack h }
//     stack h                              history = concat(h0, rows)
//     h = f(h)                     =>      olds = history[:-1]
//     stack h                              news = history[1:]
//   }
#include <unordered_set>

#include "executor/compiler/loops/loops.h"
#include "executor/compiler/passes.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

void ShareHistory(LoopEditor& editor, int state, GraphValue* previous_stack) {
  Region& body = editor.body();
  GraphValue* const next = body.results[state];
  GraphValue* const next_stack = editor.graph().Stack(body, next);
  // Whatever read that stack will read the history instead, so the loop gets a new output.
  GraphValue* const rows =
      editor.graph().NewValue({TensorType(*next_stack)}, body.parent, &editor.loop());
  std::ranges::replace(editor.loop().outputs, next_stack, rows);
  rows->var = next_stack->var;

  Values parts = {
      Reshape(editor.Wrap(editor.loop().inputs[state]), SizesOf(next->shape.Prepend(1))),
      editor.Wrap(rows)};
  if (body.reverse) std::swap(parts[0], parts[1]);
  const Value history = Concat(parts, 0);
  const auto from = [&](int64_t first) {
    return GraphBuilder::Unwrap(Slice(history, 0, first, first + body.steps));
  };
  previous_stack->replacement = from(body.reverse ? 1 : 0);
  next_stack->replacement = from(body.reverse ? 0 : 1);
}

}  // namespace

void ShareHistories(Graph& graph) {
  EditLoops(graph, [](LoopEditor& editor) {
    const Region& body = editor.body();
    editor.MoveAfter();
    std::unordered_set<const GraphValue*> shared;
    for (int i = 0; i < body.states; ++i) {
      const GraphValue* next = body.results[i];
      const auto stack = body.stack_of.find(body.params[i]);
      // Only what a step computes can be written straight into a stack.
      if (stack != body.stack_of.end() && next->region == &body && next->producer != nullptr &&
          !next->producer->def->view && next->size() > 0 && shared.insert(next).second)
        ShareHistory(editor, i, stack->second);
    }
  });
}

}  // namespace oarlock
