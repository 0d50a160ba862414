// Loop-invariant code motion for StaticRNNs. A node without effects whose inputs are the same in
// every step moves before the loop:
//
//   loop(h) {                       s = exp(w)
//     s = exp(w)           =>       loop(h) {
//     h = h * s                       h = h * s
//   }                               }
#include <algorithm>

#include "executor/compiler/loops/loops.h"
#include "executor/compiler/passes.h"
#include "operators/ops.h"

namespace oarlock {

void HoistInvariantNodes(LoopEditor& editor) {
  Region& body = editor.body();
  std::erase_if(body.nodes, [&](Node* node) {
    for (GraphValue*& input : node->inputs) input = Resolve(input);
    if (node->body != nullptr || node->def->Is(kHasEffects) ||
        std::any_of(node->inputs.begin(), node->inputs.end(),
                    [&](const GraphValue* input) { return editor.Varies(input); })) {
      return false;
    }
    for (GraphValue* output : node->outputs) output->region = body.parent;
    body.parent->nodes.push_back(node);
    return true;
  });
}

namespace {

void HoistFromLoop(LoopEditor& editor) {
  HoistInvariantNodes(editor);
  const Region& body = editor.body();
  for (size_t i = body.states; i < body.results.size(); ++i) {
    if (!editor.Varies(body.results[i]))
      editor.loop().outputs[i]->replacement =
          GraphBuilder::Unwrap(editor.AllSteps(body.results[i]));
  }
}

}  // namespace

void HoistInvariants(Graph& graph) { EditLoops(graph, HoistFromLoop, /*segments_too=*/true); }

}  // namespace oarlock
