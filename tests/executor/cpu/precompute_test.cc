// Plans of programs whose weights are constants.
#include <cmath>
#include <set>

#include "executor/executor.h"
#include "executor/explain.h"
#include "executor/planning/plan.h"
#include "operators/ops.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

const BuildStrategy kAhead = {.precompute = true};

std::vector<std::string> KernelsOf(const Plan& plan) {
  std::vector<std::string> kernels;
  for (const InstructionSummary& instruction : Explain(plan).instructions)
    kernels.push_back(instruction.kernel);
  return kernels;
}

// A layer, a bias, a residual and an activation, held against the reference kernels.
void ExpectPackedLayer(Random& random, const char* op, const Shape& image, const Shape& weights,
                       Attrs attrs, const std::vector<std::string>& kernels,
                       const std::vector<std::string>& or_else = {}) {
  const DType dtype = random.OneIn(3) ? DType::kFloat64 : DType::kFloat32;
  Program program;
  const Value w = program.Constant(random.Floats(weights, dtype));
  const Value y = Call(op, {program.Data("x", image, dtype), w}, attrs.Set("channels_last", true));
  const Value bias = program.Constant(random.Floats({y.shape().back()}, dtype));
  const Fetches fetches = {VarOf(Relu(y + bias + -program.Data("r", y.shape(), dtype))).name};
  const Feeds feeds = {{"x", random.Floats(image, dtype)}, {"r", random.Floats(y.shape(), dtype)}};
  Scope scope;
  const auto run = [&](std::string_view isa, int threads) {
    const IsaGuard guard(isa);
    return Executor({}, threads).Run(program, scope, feeds, fetches, {kAhead}).front();
  };

  const Tensor expected = run("reference", 1);
  const Tensor alone = run("auto", 1);
  double error = 0;
  for (int64_t i = 0; i < expected.size(); ++i)
    error = std::max(error, std::abs(expected.At<double>(i) - alone.At<double>(i)));
  EXPECT_LE(error, 1e-4);
  EXPECT_TRUE(alone == run("auto", 3));
  const auto found = KernelsOf(*Executor({}, 1).PlanFor(program, scope, feeds, fetches, kAhead));
  EXPECT_EQ(found, found == or_else ? or_else : kernels);
}

Attrs RandomWindow(Random& random, int64_t groups) {
  return {{"groups", groups},
          {"strides", Ints{random.Int(1, 2), random.Int(1, 3)}},
          {"padding", Ints{1, random.Int(0, 2), random.Int(0, 2), random.Int(0, 2)}}};
}

TEST(Precompute, ConvolutionsTakeEpilogues) {
  ForSeeds(24, [](Random& random) {
    const bool depthwise = random.OneIn(3);
    const int64_t groups = random.Int(1, depthwise ? 45 : 2);
    const int64_t channels = depthwise ? 1 : random.Int(1, 4);
    const int64_t filters = depthwise || random.OneIn(5) ? 1 : random.Int(1, 90);
    ExpectPackedLayer(random, "conv",
                      {random.Int(1, 3), random.Int(7, 24), random.Int(7, 24), groups * channels},
                      {groups * filters, channels, random.Int(1, 3), random.Int(1, 3)},
                      RandomWindow(random, groups), {"convolve+epilogue"});
  });
}

TEST(Precompute, DepthwiseWindowsSlideOverAnyPadding) {
  ForSeeds(24, [](Random& random) {
    const int64_t channels = random.OneIn(4) ? 300 : random.Int(2, 45);
    const Attrs attrs = {
        {"groups", channels},
        {"strides", Ints{random.Int(1, 2), random.Int(1, 2)}},
        {"padding", Ints{random.Int(0, 6), random.Int(2, 6), random.Int(0, 9), random.Int(4, 9)}}};
    ExpectPackedLayer(random, "conv",
                      {random.Int(1, 2), random.Int(3, 6), random.Int(1, 24), channels},
                      {channels, 1, random.Int(1, 5), random.Pick<int64_t>({3, 5})}, attrs,
                      {"convolve+epilogue"});
  });
}

TEST(Precompute, PointwiseConvolutionsOfAnyWidthAreProducts) {
  ForSeeds(12, [](Random& random) {
    const int64_t channels = random.OneIn(3) ? 300 : random.Int(2, 20);
    ExpectPackedLayer(random, "conv", {1, random.Int(1, 30), random.Int(1, 30), channels},
                      {random.Int(2, 40), channels, 1, 1}, {}, {"product+epilogue"});
  });
}

TEST(Precompute, WinogradTakesEpilogues) {
  ForSeeds(4, [](Random& random) {
    const int64_t channels = random.Int(24, 27);
    ExpectPackedLayer(random, "conv", {2, random.Int(9, 12), random.Int(9, 12), channels},
                      {random.Int(24, 80), channels, 3, 3}, {{"padding", Ints{1, 1, 1, 1}}},
                      {"convolve+epilogue"});
  });
}

TEST(Precompute, TransposedConvolutionsArePackedForEachPass) {
  ForSeeds(10, [](Random& random) {
    const int64_t groups = random.Int(1, 3);
    const int64_t channels = groups * random.Int(1, 3);
    const Attrs window = RandomWindow(random, groups);
    // With a stride, only a fold makes a single pass, and so takes an epilogue.
    const bool strided = window.Get<Ints>("strides") != Ints{1, 1};
    ExpectPackedLayer(
        random, "conv_transpose", {2, random.Int(5, 9), random.Int(5, 9), channels},
        {channels, random.Int(1, 20), random.Int(1, 4), random.Int(1, 4)}, window,
        {"convolve_input+epilogue"},
        strided ? std::vector<std::string>{"convolve_input", "fused"} : std::vector<std::string>{});
  });
}

TEST(Precompute, FoldsArePackedAndTakeEpilogues) {
  ForSeeds(4, [](Random& random) {
    ExpectPackedLayer(random, "conv_transpose", {2, random.Int(5, 9), random.Int(5, 9), 40},
                      {40, random.Int(1, 3), 8, 8}, {{"strides", Ints{4, 4}}},
                      {"convolve_input+epilogue"});
  });
}

TEST(Precompute, PlansOfAllShapesAndExecutorsShareWhatTheyDerive) {
  Random random(0);
  Program program;
  const Value image = program.Data("x", {1, -1, -1, 32});
  const Value filters = Tanh(program.Constant(random.Floats({32, 32, 3, 3})));
  const Value y = Call("conv", {image, filters}, {{"channels_last", true}});
  const Fetches fetches = {VarOf(MatMul(y, program.Constant(random.Floats({32, 40})))).name};
  Scope scope;
  const auto plan = [&](int64_t side) {
    const Feeds feeds = {{"x", random.Floats({1, side, side, 32})}};
    return Executor().PlanFor(program, scope, feeds, fetches, kAhead);
  };
  const auto constants = [](const Plan& of) {
    std::set<const std::byte*> addresses;
    for (const Var* var : of.root().plan().slots) {
      if (var != nullptr && var->known) addresses.insert(var->known.data());
    }
    return addresses;
  };

  for (const int64_t side : {5, 20}) {  // Directly, and by Winograd's method.
    const auto first = plan(side);
    EXPECT_EQ(KernelsOf(*first), (std::vector<std::string>{"convolve", "product"}));
    for (const Instruction& instruction : first->root().plan().instructions)
      EXPECT_EQ(instruction.kernel->needs().workspace_bytes, 0);
    EXPECT_EQ(constants(*first).size(), 2);
    EXPECT_EQ(constants(*plan(side + 1)), constants(*first));
  }
}

}  // namespace
}  // namespace oarlock
