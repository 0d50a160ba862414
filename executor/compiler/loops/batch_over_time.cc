// Moves work that is not on a loop's recurrence out of the loop, and does it for all steps at once.
// Costly ops become one large op, and tiny ops no longer pay their overhead in every step:
//
//   loop(h, x in xs) {                   ps = product(xs, w)
//     p = product(x, w)                  hs = loop(h, p in ps) {
//     h = tanh(p + h)           =>         h = tanh(p + h)
//     stack product(h, v)                  stack h
//   }                                    }
//                                        product(hs, v)
#include <algorithm>
#include <unordered_set>

#include "executor/compiler/loops/loops.h"
#include "executor/compiler/passes.h"
#include "framework/program/frozen_costs.h"

namespace oarlock {
namespace {

using Nodes = std::unordered_set<const Node*>;

bool IsTiny(const LoopEditor& editor, const Node& node) {
  return node.output()->size() <= frozen::kTinyValue &&
         std::all_of(node.inputs.begin(), node.inputs.end(), [&](const GraphValue* input) {
           return input->size() <= frozen::kTinyValue || !editor.Varies(input);
         });
}

// Moves before the loop the nodes that depend on no state, if they are costly, tiny or able to
// fail, along with their inputs. Other elementwise work stays, since in the loop it is fused and in
// cache, while outside it would pass through memory.
void Hoist(LoopEditor& editor) {
  Region& body = editor.body();
  Nodes free;
  Nodes tiny;  // Nodes that are tiny, and whose varying inputs all come from tiny nodes or rows.
  for (const Node* node : body.nodes) {
    const auto made_from = [&](const Nodes& nodes) {
      return std::all_of(node->inputs.begin(), node->inputs.end(), [&](const GraphValue* input) {
        return !editor.Varies(input) || nodes.contains(input->producer) || body.IsRow(input);
      });
    };
    if (node->body != nullptr || !editor.CanBatch(*node) || !made_from(free)) continue;
    free.insert(node);
    if (IsTiny(editor, *node) && made_from(tiny)) tiny.insert(node);
  }
  for (auto at = body.nodes.rbegin(); at != body.nodes.rend(); ++at) {
    const Node* node = *at;
    if (!free.contains(node) ||
        !(editor.moved.contains(node) || tiny.contains(node) || node->def->Is(kCostly | kCanFail)))
      continue;
    editor.moved.insert(node);
    for (const GraphValue* input : node->inputs) {
      if (free.contains(input->producer)) editor.moved.insert(input->producer);
    }
  }

  for (const Node* node : body.nodes) {
    if (editor.moved.contains(node)) editor.AllSteps(node->output());
  }
  for (size_t i = body.states; i < body.results.size(); ++i) {
    GraphValue* result = body.results[i];
    if (editor.moved.contains(result->producer) || body.IsRow(result)) {
      editor.loop().outputs[i]->replacement = GraphBuilder::Unwrap(editor.AllSteps(result));
    }
  }
  for (const Node* node : body.nodes) {
    if (!editor.moved.contains(node)) continue;
    node->output()->replacement =
        editor.graph().AddSequence(body, GraphBuilder::Unwrap(editor.AllSteps(node->output())));
    node->output()->replacement->var = node->output()->var;
  }
}

// Moves after the loop the nodes that no state depends on, if they are costly or tiny, or read a
// node that has moved.
void Sink(LoopEditor& editor) {
  Region& body = editor.body();
  editor.MoveAfter();
  Nodes staying;
  for (int i = 0; i < body.states; ++i) staying.insert(body.results[i]->producer);
  for (auto at = body.nodes.rbegin(); at != body.nodes.rend(); ++at) {
    const Node* node = *at;
    if (node->body != nullptr || !editor.CanBatch(*node)) staying.insert(node);
    if (staying.contains(node))
      ForEachRead(*node, [&](const GraphValue* input) { staying.insert(input->producer); });
  }
  for (const Node* node : body.nodes) {
    const bool follows = std::any_of(
        node->inputs.begin(), node->inputs.end(),
        [&](const GraphValue* input) { return editor.moved.contains(input->producer); });
    if (staying.contains(node) || !(follows || node->def->Is(kCostly) || IsTiny(editor, *node)))
      continue;
    editor.moved.insert(node);
    editor.AllSteps(node->output());
  }
  for (size_t i = body.states, count = body.results.size(); i < count; ++i) {
    if (editor.moved.contains(body.results[i]->producer)) {
      editor.loop().outputs[i]->replacement =
          GraphBuilder::Unwrap(editor.AllSteps(body.results[i]));
    }
  }
}

}  // namespace

void BatchOverTime(Graph& graph) {
  EditLoops(graph, Hoist);
  RemoveDeadCode(graph);
  EditLoops(graph, Sink);
}

}  // namespace oarlock
