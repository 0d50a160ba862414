// Each pass, by the structure of the graph that it leaves.
#include "executor/cpu/passes.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>

#include "executor/compiler/emit/clusters.h"
#include "executor/compiler/lowering/lower.h"
#include "executor/compiler/passes.h"
#include "executor/compiler/simplify/rules.h"
#include "framework/passes/prune.h"
#include "operators/control_flow/static_rnn.h"
#include "operators/image/channels.h"
#include "operators/math/panels.h"
#include "operators/training/optimizer.h"
namespace oarlock {
namespace {

using Names = std::vector<std::string>;

// The ops of a region that compute something.
Names Work(const Region& region) {
  Names names;
  for (const Node* node : region.nodes) {
    if (!node->def->view) names.push_back(node->def->name);
  }
  return names;
}

int64_t Count(const Region& region, const std::string& op) {
  return std::count_if(region.nodes.begin(), region.nodes.end(),
                       [&](const Node* node) { return node->def->name == op; });
}

class Passes : public testing::Test {
 protected:
  Value Data(const Shape& shape, DType dtype = DType::kFloat32) {
    const Value data = program_.Data(Str("data", program_.vars().size()), shape, dtype);
    VarOf(data).stop_gradient = false;
    return data;
  }

  // Lowers what the values need, and runs the passes.
  Region& Run(const Values& fetched, const std::vector<void (*)(Graph&)>& passes) {
    std::vector<std::string> fetches;
    for (const Value value : fetched) fetches.push_back(VarOf(value).name);
    pruned_ = Prune(program_, {fetches});
    Specialization spec;
    for (const auto& var : pruned_->vars()) {
      if (var->is_data) spec.feed_shapes.push_back(var->shape);
    }
    graph_ = Lower({ProgramAnalysis(*pruned_, fetches), {.enable_fusion = false}, spec}).graph;
    RemoveDeadCode(*graph_);
    for (const auto pass : passes) {
      pass(*graph_);
      RemoveDeadCode(*graph_);
    }
    return graph_->root();
  }

  const Region& Loop(size_t index) const {
    std::vector<const Region*> bodies;
    for (const Node* node : graph_->root().nodes) {
      if (node->body != nullptr) bodies.push_back(node->body);
    }
    return *bodies.at(index);
  }

  // The stacked states of `state = step(row of x, state)`, over 5 steps of [4, 16].
  Value Scan(const std::function<Value(Value, Value)>& step) {
    x_ = Data({5, 4, 16});
    const Value first = Data({4, 16});
    StaticRnn rnn(program_);
    rnn.Step([&] {
      const Value previous = rnn.Memory(first);
      const Value next = step(rnn.StepInput(x_), previous);
      rnn.UpdateMemory(previous, next);
      rnn.StepOutput(next);
    });
    return rnn.outputs()[0];
  }

  Program program_;
  Value x_;
  std::unique_ptr<Program> pruned_;
  std::unique_ptr<Graph> graph_;
};

TEST_F(Passes, LoweringFoldsShapesAndKeepsRepeatedOps) {
  const Value x = Data({6, 4});
  const Value flat = Call("reshape", {x, Call("shape", {Transpose(x, {1, 0})})});
  EXPECT_EQ(Work(Run({Exp(flat) + Exp(flat)}, {})), (Names{"exp", "exp", "add"}));
}

TEST_F(Passes, SimplifyFoldsConstantsAndMergesEqualNodes) {
  const Value x = Data({6, 4});
  const Value root = Sqrt(Full(x, {4}, 9));
  EXPECT_EQ(Work(Run({Exp(x * root) + Exp(x * root)}, {Simplify})),
            (Names{"multiply", "exp", "add"}));
}

TEST_F(Passes, EveryRuleHasAnExampleThatItImproves) {
  const Value x = Data({6, 4});
  const Value y = Data({6, 4});
  const Value table = Data({50, 4});
  const Value scattered = Call("scatter_add", {ZerosLike(table), Data({6}, DType::kInt64), x});
  const Value wide = Data({6, 8});
  const Value halves = Sum(Slice(wide, 1, 0, 4) * x) + Sum(Slice(wide, 1, 4, 8) * y);
  const Value image = Data({2, 3, 4, 5});
  const Value view = ChannelsFirst(image);
  const Value spread = Call("spread_maxima", {image, Data({2, 2, 3, 5})}, {{"kernel", Ints{2, 2}}});
  const Value text = Data({60}, DType::kInt64);
  const Value letters = Call("gather", {Data({3, 6}), text});
  const Value tall = Data({60, 5});
  const Value matrix =
      program_.Emit(FromPanels(), Values{Data({3, 5, 8})}, {{"rows", 5}, {"columns", 20}}).front();
  const Value repeated = Reshape(BroadcastTo(Data({2, 7, 2, 1, 4}), {2, 7, 2, 3, 4}), {2, 7, 6, 4});
  const auto stretched = [&](Value small) {
    return Call("blend", {small, Data({9, 2}, DType::kInt64), Data({9, 2})}, {{"axis", 2}});
  };
  // With the rule, these ops, views included, are left.
  const std::map<std::string_view, std::pair<Value, Names>> examples = {
      {"a view that changes nothing", {Slice(Reshape(x, {6, 4}), 0, 0, 6), {}}},
      {"a view of one repeated number",
       {Transpose(BroadcastTo(Data({}), {40, 50}), {1, 0}), {"broadcast_to"}}},
      {"reshape of reshape", {Reshape(Reshape(x, {24}), {2, 12}), {"reshape"}}},
      {"transpose of transpose", {Transpose(Transpose(x, {1, 0}), {1, 0}), {}}},
      {"flip of a merged batch",
       {Reshape(Transpose(Reshape(image, {6, 4, 5}), {0, 2, 1}), {2, 3, 5, 4}), {"transpose"}}},
      {"slice of concat", {Slice(Concat({x, y}, 1), 1, 5, 7), {"slice"}}},
      {"broadcast last", {Exp(BroadcastTo(x, {3, 6, 4})), {"exp", "broadcast_to"}}},
      {"x + 0", {0 + x, {}}},
      {"x - 0", {x - 0, {}}},
      {"x * 1", {x * 1, {}}},
      {"x / 1", {x / 1, {}}},
      {"- -x", {-(-x), {}}},
      {"x + -y", {x + -y, {"subtract"}}},
      {"where(c, x, x)", {Where(x > 0, x, x), {}}},
      {"cast to the same type", {Call("cast", {x}), {}}},
      {"sum of padded parts", {Gradients({halves}, {wide})[0], {"concat"}}},
      {"add a padded part",
       {Data({3000, 4}) + Concat({Full(x, {100, 4}, 0), x, Full(x, {2894, 4}, 0)}, 0),
        {"reshape", "scatter_add"}}},
      {"add scattered rows", {table + scattered, {"scatter_add"}}},
      {"a row after a write",
       {Call("gather",
             {Call("scatter", {Data({300, 4}), Data({}, DType::kInt64), Data({4})}), text}),
        {"equal", "less_equal", "logical_and", "less", "logical_and", "reshape", "gather",
         "where"}}},
      {"gather from panels",
       {Call("gather", {Transpose(matrix, {1, 0}), text}),
        {"floor_divide", "multiply", "add", "less", "less_equal", "logical_and", "where", "reshape",
         "add", "reshape", "gather"}}},
      {"attention on repeated heads",
       {Call("attention", {Data({2, 3, 6, 4}), repeated, repeated}), {"reshape", "attention"}}},
      {"outer product", {MatMul(Data({6, 1}), Data({1, 4})), {"multiply"}}},
      {"product with one column",
       {MatMul(x, Data({4, 1})), {"transpose", "multiply", "reduce_sum"}}},
      {"batch of one row",
       {MatMul(Data({3, 1, 4}), Transpose(Data({3, 5, 4}), {0, 2, 1})),
        {"multiply", "reduce_sum", "reshape"}}},
      {"channels last of first", {ChannelsLast(view), {}}},
      {"channels first of last", {ChannelsFirst(ChannelsLast(image)), {}}},
      {"map channels last", {ChannelsLast(Exp(view) * 2), {"exp", "multiply"}}},
      {"reduce channels last", {ChannelsLast(Sum(view, {2, 3}, kKeepDims)), {"reduce_sum"}}},
      {"slice channels last", {ChannelsLast(Slice(view, 1, 0, 2)), {"slice"}}},
      {"concat channels last", {ChannelsLast(Concat({view, view}, 1)), {"concat"}}},
      {"taps channels last", {ChannelsLast(stretched(view)), {"blend"}}},
      {"channels last before growing",
       {ChannelsLast(stretched(image)), {"channels_last", "blend"}}},
      {"gate before spreading",
       {Where(image > 0, spread, 0), {"pick_maxima", "less", "where", "spread_maxima"}}},
      {"sum before spreading", {Sum(spread, {0, 1, 2}, kKeepDims), {"reduce_sum"}}},
      {"product of a small table", {MatMul(letters, wide), {"product", "gather"}}},
      {"gradient by a small table",
       {MatMul(Transpose(letters, {1, 0}), tall),
        {"broadcast_to", "scatter_add", "abs", "reduce_sum", "not_equal", "where", "transpose",
         "product"}}},
      {"gradient of a small table",
       {Call("scatter_add", {x, text, MatMul(tall, Data({5, 4}))}),
        {"broadcast_to", "scatter_add", "product", "add"}}},
      {"descend only the used rows", {table - scattered * 0.1, {"multiply", "scatter_add"}}},
  };
  for (const Rule& rule : Rules()) {
    ASSERT_TRUE(examples.contains(rule.name)) << rule.name;
    const auto& [value, expected] = examples.at(rule.name);
    Names left;
    for (const Node* node : Run({value}, {Simplify}).nodes) left.push_back(node->def->name);
    EXPECT_EQ(left, expected) << rule.name << '\n' << *graph_;
  }
}

TEST_F(Passes, InvariantsLeaveTheLoop) {
  const Value w = Data({16});
  EXPECT_EQ(Work(Run({Scan([&](Value x, Value h) { return h * Exp(w) + x; })}, {HoistInvariants})),
            (Names{"exp", "recurrent"}));
  EXPECT_EQ(Work(Loop(0)), (Names{"multiply", "add"}));
}

TEST_F(Passes, BackwardKeepsOnlyWhatItReads) {
  const Value states = Scan([&](Value x, Value h) { return Tanh(Sin(x) + h * 2); });
  Run(Gradients({Sum(states)}, {x_}), {KeepForBackward});
  // The result of tanh is stacked. The argument of sin is a step input, and so is there already.
  EXPECT_EQ(std::ssize(Loop(0).results) - Loop(0).states, 1) << *graph_;
}

TEST_F(Passes, TheInputProductLeavesAConcat) {
  const Value w = Data({32, 16});
  const Value states = Scan([&](Value x, Value h) { return Tanh(MatMul(Concat({x, h}, 1), w)); });
  EXPECT_EQ(Work(Run({states}, {SplitProducts, BatchOverTime})), (Names{"product", "recurrent"}));
  EXPECT_EQ(Work(Loop(0)), (Names{"product", "add", "tanh"}));
}

TEST_F(Passes, OnlyTheStatesProductStaysInTheGradientLoop) {
  const Value w = Data({32, 16});
  const Value bias = Data({16});
  const Value states =
      Scan([&](Value x, Value h) { return Tanh(MatMul(Concat({x, h}, 1), w) + bias); });
  const Region& root =
      Run(Gradients({Sum(states)}, {w, bias, x_}),
          {Simplify, HoistInvariants, SplitProducts, KeepForBackward, SinkSums, BatchOverTime});
  EXPECT_EQ(Count(Loop(1), "product"), 1) << *graph_;
  EXPECT_EQ(Count(Loop(1), "reduce_sum"), 0) << *graph_;
  EXPECT_EQ(Count(root, "product"), 3)
      << *graph_;  // Of the input; and the gradients of `w` and `x`.
}

TEST_F(Passes, AnOutputLayerRunsAfterTheLoop) {
  const Value x = Data({5, 4, 16});
  const Value w = Data({16, 30});
  StaticRnn rnn(program_);
  rnn.Step([&] {
    const Value previous = rnn.Memory({-1, 16}, x);
    const Value next = previous + rnn.StepInput(x);
    rnn.UpdateMemory(previous, next);
    rnn.StepOutput(Exp(MatMul(next, w)));
  });
  EXPECT_EQ(Work(Run(rnn.outputs(), {BatchOverTime})), (Names{"recurrent", "product", "exp"}));
  EXPECT_EQ(Work(Loop(0)), Names{"add"});
}

TEST_F(Passes, ViewsAndPlacedConcatsCopyNothing) {
  const Value x = Data({6, 8});
  const Values halves = Split(Transpose(x, {1, 0}), 2, 0);
  Run({MatMul(Concat({Exp(halves[0]), Sin(halves[1])}, 1), Data({12, 3}))}, {});
  Names calls;
  for (const Group& group : AssignBuffers(*graph_, true).root.groups)
    calls.push_back(group.calls[0].def->name);
  EXPECT_EQ(calls, (Names{"exp", "sin", "product"}));
}

TEST_F(Passes, AMatrixIsPackedOnceBeforeTheLoop) {
  const Value w = Data({16, 16});
  Run({Scan([&](Value x, Value h) { return MatMul(MatMul(h, w), w) + x; })}, {});
  CallGraph calls = AssignBuffers(*graph_, true);
  PackWeights(calls);
  ASSERT_EQ(calls.root.groups.size(), 2);
  EXPECT_EQ(calls.root.groups[0].kind, Group::Kind::kPack);
  const std::vector<Group>& step = calls.root.groups[1].nested->body().groups;
  EXPECT_TRUE(step[0].packed && step[1].packed);
}

// Whether a path leads from one cluster to the other through a third.
bool HasDetour(Clusters& clusters, const std::vector<Clusters::Edge>& edges, int from, int to) {
  std::set<int> reached;
  for (size_t round = 0; round < edges.size(); ++round) {
    for (const auto& edge : edges) {
      const int source = clusters.Find(edge.from);
      const int target = clusters.Find(edge.to);
      if (reached.contains(source) && target == to) return true;
      if ((source == from || reached.contains(source)) && target != to && target != from)
        reached.insert(target);
    }
  }
  return false;
}

TEST(Clusters, MergeExactlyWhereNoCycleResults) {
  constexpr int kVertices = 14;
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(Str("seed ", seed));
    std::mt19937 random(seed);
    std::vector<Clusters::Edge> edges;
    for (int to = 0; to < kVertices; ++to) {
      for (int from = 0; from < to; ++from) {
        if (random() % 6 == 0) edges.push_back({from, to});
      }
    }
    Clusters clusters(kVertices, edges);
    size_t count = kVertices;
    for (int attempt = 0; attempt < 20; ++attempt) {
      const int a = clusters.Find(static_cast<int>(random() % kVertices));
      const int b = clusters.Find(static_cast<int>(random() % kVertices));
      if (a == b) continue;
      const bool allowed = !HasDetour(clusters, edges, a, b) && !HasDetour(clusters, edges, b, a);
      ASSERT_EQ(clusters.Merge(a, b) >= 0, allowed);
      count -= allowed ? 1 : 0;
    }
    EXPECT_EQ(clusters.Sorted(Ints(kVertices)).size(), count);
  }
}

}  // namespace
}  // namespace oarlock
