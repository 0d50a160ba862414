// The kernels of images and attention against their references, where the sanitizers see them.
#include <cmath>
#include <cstring>
#include <functional>

#include "executor/executor.h"
#include "framework/passes/backward.h"
#include "framework/program.h"
#include "operators/ops.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

// Compares `function` of random inputs, and its gradients.
void ExpectTheReference(Random& random, const std::vector<Shape>& shapes,
                        const std::function<Value(const Values&)>& function) {
  const DType dtype = random.OneIn(3) ? DType::kFloat64 : DType::kFloat32;
  Program program;
  Values inputs;
  Scope scope;
  for (const Shape& shape : shapes) {
    const std::string name = Str('x', inputs.size());
    inputs.push_back(program.Persistable(name, {dtype, shape}));
    VarOf(inputs.back()).stop_gradient = false;
    scope.Set(name, random.Floats(shape, dtype));
  }
  const Value y = function(inputs);
  std::vector<std::string> fetches = {VarOf(y).name};
  for (const Value gradient : Gradients({Sum(Square(y))}, inputs))
    fetches.push_back(VarOf(gradient).name);
  const auto run = [&](std::string_view isa, int threads) {
    const IsaGuard guard(isa);
    return Executor({}, threads).Run(program, scope, {}, fetches);
  };

  const auto expected = run("reference", 1);
  const auto alone = run("auto", 1);
  const auto shared = run("auto", 3);
  for (size_t i = 0; i < fetches.size(); ++i) {
    double largest = 1;
    double error = 0;
    for (int64_t j = 0; j < expected[i].size(); ++j) {
      largest = std::max(largest, std::abs(expected[i].At<double>(j)));
      error += std::abs(expected[i].At<double>(j) - alone[i].At<double>(j));
    }
    EXPECT_LE(error, 1e-5 * largest * static_cast<double>(expected[i].size())) << fetches[i];
    EXPECT_EQ(std::memcmp(alone[i].data(), shared[i].data(), alone[i].size() * ItemSize(dtype)), 0);
  }
}

Ints RandomInts(Random& random, int count, int low, int high) {
  Ints numbers(count);
  for (int64_t& number : numbers) number = random.Int(low, high);
  return numbers;
}

TEST(TunedKernels, ConvolveDirectly) {
  ForSeeds(30, [](Random& random) {
    const bool depthwise = random.OneIn(3);
    const int64_t groups = random.Int(1, depthwise ? 20 : 2);
    const int64_t channels = depthwise ? 1 : random.Int(1, 9);
    const int64_t filters = depthwise ? 1 : random.Int(1, 20);
    const Attrs attrs = {{"groups", groups},
                         {"strides", RandomInts(random, 2, 1, 3)},
                         {"dilations", RandomInts(random, 2, 1, 2)},
                         {"padding", RandomInts(random, 4, 0, 3)}};
    ExpectTheReference(random,
                       {{random.Int(1, 4), groups * channels, random.Int(7, 16), random.Int(7, 16)},
                        {groups * filters, channels, random.Int(1, 4), random.Int(1, 4)}},
                       [&](const Values& in) { return Call("conv", in, attrs); });
  });
}

TEST(TunedKernels, ConvolveByWinograd) {
  ForSeeds(3, [](Random& random) {
    const int64_t channels = random.Int(24, 35);
    const Attrs attrs = {{"padding", RandomInts(random, 4, 1, 2)}};
    ExpectTheReference(
        random, {{3, channels, random.Int(13, 14), 15}, {random.Int(24, 70), channels, 3, 3}},
        [&](const Values& in) { return Call("conv", in, attrs); });
  });
}

TEST(TunedKernels, PoolMaxima) {
  ForSeeds(20, [](Random& random) {
    const Attrs attrs = {{"kernel", RandomInts(random, 2, 2, 4)},
                         {"strides", RandomInts(random, 2, 1, 4)},
                         {"padding", RandomInts(random, 4, 0, 1)},
                         {"ceil", random.OneIn(2)}};
    ExpectTheReference(random, {{3, random.Int(1, 40), random.Int(4, 20), random.Int(4, 20)}},
                       [&](const Values& in) { return Call("max_pool", in, attrs); });
  });
}

TEST(TunedKernels, Attend) {
  ForSeeds(20, [](Random& random) {
    const int64_t width = random.Int(1, 24);
    const int64_t keys = random.Int(1, 70);
    const Attrs attrs = {{"causal", random.OneIn(2)}};
    ExpectTheReference(
        random,
        {{2, random.Int(1, 70), 2, width}, {2, keys, 2, width}, {2, keys, 2, random.Int(1, 24)}},
        [&](const Values& in) { return Call("attention", in, attrs); });
  });
}

}  // namespace
}  // namespace oarlock
