// The compiler, from end to end.
#pragma once

#include <memory>

#include "executor/compiler/graph.h"
#include "executor/compiler/runtime_graph.h"
#include "executor/strategy.h"

namespace oarlock {

std::unique_ptr<RuntimeGraph> Compile(Graph& graph, const BuildStrategy& strategy);

}  // namespace oarlock
