#include <algorithm>

#include "executor/compiler/loops.h"
#include "executor/compiler/passes.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

void HoistFromLoop(LoopEditor& editor) {
  Region& body = editor.body();
  std::erase_if(body.nodes, [&](Node* node) {
    if (node->body != nullptr || node->def->Is(kHasEffects) ||
        std::any_of(node->inputs.begin(), node->inputs.end(),
                    [&](const Item* input) { return editor.Varies(input); })) {
      return false;
    }
    node->output()->region = body.parent;
    body.parent->nodes.push_back(node);
    return true;
  });
  for (size_t i = body.states; i < body.results.size(); ++i) {
    if (!editor.Varies(body.results[i]))
      editor.loop().outputs[i]->replacement =
          GraphBuilder::ItemOf(editor.AllSteps(body.results[i]));
  }
}

}  // namespace

void HoistInvariants(Graph& graph) { EditLoops(graph, HoistFromLoop, /*segments_too=*/true); }

}  // namespace oarlock
