#include <algorithm>
#include <utility>

#include "executor/compiler/graph_builder.h"
#include "executor/compiler/passes.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

constexpr int64_t kShortestRun = 256;
constexpr int64_t kMostRuns = 4;
// Adding up the runs should cost next to nothing, in time and in memory.
constexpr int64_t kElementsOfRuns = 1 << 18;
constexpr int64_t kElementsOfManyRuns = 1 << 16;

int64_t RunsOf(const Node& node) {
  // Constant weights are packed ahead, as one matrix.
  if (!node.def->Is(kProduct) || node.output()->rank() != 2 || node.output()->size() == 0 ||
      BaseOf(node.inputs[1])->is_constant())
    return 1;
  const Shape& shape = node.output()->shape;
  const int64_t depth = node.inputs[0]->shape[1];
  int64_t runs = kMostRuns;
  while (runs > 1 && (depth / runs < std::max({shape[0], shape[1], kShortestRun}) ||
                      runs * shape.Count() > (runs > 2 ? kElementsOfManyRuns : kElementsOfRuns)))
    runs /= 2;
  return runs;
}

Value SumOfRuns(Value a, Value b, int64_t runs) {
  const int64_t rows = a.shape()[0];
  const int64_t depth = a.shape()[1] / runs;
  const int64_t columns = b.shape()[1];
  const int64_t even = depth * runs;
  const Value parts =
      Call("product", {Transpose(Reshape(Slice(a, 1, 0, even), {rows, runs, depth}), {1, 0, 2}),
                       Reshape(Slice(b, 0, 0, even), {runs, depth, columns})});
  const auto part = [&](int64_t run) {
    return Reshape(Slice(parts, 0, run, run + 1), {rows, columns});
  };
  Value sum = part(0);
  for (int64_t run = 1; run < runs; ++run) sum = sum + part(run);
  const int64_t end = a.shape()[1];
  return even == end ? sum
                     : sum + Call("product", {Slice(a, 1, even, end), Slice(b, 0, even, end)});
}

}  // namespace

void SplitLongSums(Graph& graph) {
  if (graph.device != Device::kCpu) return;
  GraphBuilder builder(graph);
  builder.region = &graph.root();
  builder.reuse = false;
  for (Node* node : std::exchange(graph.root().nodes, {})) {
    graph.root().nodes.push_back(node);
    const int64_t runs = RunsOf(*node);
    if (runs == 1) continue;
    builder.source = node->source;
    Item* const sum = GraphBuilder::ItemOf(
        SumOfRuns(builder.ValueOf(node->inputs[0]), builder.ValueOf(node->inputs[1]), runs));
    sum->var = node->output()->var;
    node->output()->replacement = sum;
  }
}

}  // namespace oarlock
