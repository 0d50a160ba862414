// Splits a matrix product with a long inner axis and a small result into partial products over runs
// of that axis, which threads can compute independently:
//
//   product(a[m, 2k], b[2k, n])      =>      p = product(a as [2, m, k], b as [2, k, n])
//                                            p[0] + p[1]
#include <algorithm>
#include <utility>

#include "executor/compiler/ir/graph_builder.h"
#include "executor/compiler/passes.h"
#include "executor/device.h"
#include "framework/program/frozen_costs.h"
#include "framework/program/handles.h"
#include "operators/ops.h"

namespace oarlock {
namespace {

int64_t RunsOf(const Node& node) {
  // The split depends on the number of rows, and a forward row must not depend on its batch.
  if (node.def != ops::kProduct || node.output()->rank() != 2 || node.output()->size() == 0 ||
      node.source->role == Role::kForward)
    return 1;
  const Shape& shape = node.output()->shape;
  const int64_t depth = node.inputs[0]->shape[1];
  int64_t runs = frozen::kMostSumRuns;
  while (runs > 1 && (depth / runs < std::max({shape[0], shape[1], frozen::kShortestSumRun}) ||
                      runs * shape.Count() > (runs > 2 ? frozen::kElementsOfMoreSumRuns
                                                       : frozen::kElementsOfTwoSumRuns)))
    runs /= 2;
  return runs;
}

Value SumOfRuns(Value a, Value b, int64_t runs) {
  const int64_t rows = a.shape()[0];
  const int64_t depth = a.shape()[1] / runs;
  const int64_t columns = b.shape()[1];
  const int64_t even = depth * runs;
  const Value parts =
      Call(ops::kProduct, {Transpose(Reshape(Slice(a, 1, 0, even), {rows, runs, depth}), {1, 0, 2}),
                           Reshape(Slice(b, 0, 0, even), {runs, depth, columns})});
  const auto part = [&](int64_t run) {
    return Reshape(Slice(parts, 0, run, run + 1), {rows, columns});
  };
  Value sum = part(0);
  for (int64_t run = 1; run < runs; ++run) sum = sum + part(run);
  const int64_t end = a.shape()[1];
  return even == end ? sum
                     : sum + Call(ops::kProduct, {Slice(a, 1, even, end), Slice(b, 0, even, end)});
}

void SplitSumsIn(Graph& graph, Region& region) {
  GraphBuilder builder(graph);
  builder.region = &region;
  builder.reuse = false;
  for (Node* node : std::exchange(region.nodes, {})) {
    region.nodes.push_back(node);
    const int64_t runs = RunsOf(*node);
    if (runs == 1) continue;
    builder.source = node->source;
    GraphValue* const sum = GraphBuilder::Unwrap(
        SumOfRuns(builder.Wrap(node->inputs[0]), builder.Wrap(node->inputs[1]), runs));
    sum->var = node->output()->var;
    node->output()->replacement = sum;
  }
}

}  // namespace

void SplitLongSums(Graph& graph) {
  if (!BackendOf(graph.target.device).SplitsLongSums()) return;
  for (Region* region : graph.ClosedRegions()) SplitSumsIn(graph, *region);
}

}  // namespace oarlock
