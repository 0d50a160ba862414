#include <algorithm>

#include "executor/compiler/passes.h"
#include "operators/cpu/scalar_loop.h"

namespace oarlock {
namespace {

void Find(CallBlock& block) {
  for (Group& group : block.groups) {
    if (group.loop == nullptr) continue;
    const std::vector<Group>& step = group.loop->body.groups;
    const auto fits = [](const Group& inner) {
      return inner.loop == nullptr && cpu::FitsScalarLoop(inner.calls[0]);
    };
    if (group.loop->steps > 0 && std::all_of(step.begin(), step.end(), fits)) {
      group.kind = Group::Kind::kScalarLoop;
    } else {
      Find(group.loop->body);
    }
  }
}

}  // namespace

void FindScalarLoops(CallGraph& calls) { Find(calls.root); }

}  // namespace oarlock
