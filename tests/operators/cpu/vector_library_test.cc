// The vector library is compiled here once more, with vectors of 16 bytes and the register tiles of
// AVX-512. So a CPU with AVX2 alone shows that neither the width nor the tiles change a bit.
#if defined(__x86_64__)

#define HWY_COMPILE_ONLY_STATIC
#define HWY_BASELINE_TARGETS (HWY_AVX2 | HWY_SCALAR)
#include <hwy/highway.h>

// The copy gets a namespace of its own, and uses Highway's for AVX2.
namespace hwy {
namespace narrow = N_AVX2;
}
#undef HWY_NAMESPACE
#define HWY_NAMESPACE narrow
#define OARLOCK_VECTOR_BYTES 16
#define OARLOCK_VECTOR_REGISTERS 32

#include <cmath>
#include <limits>

#include "framework/platform/float_mode.h"
#include "framework/program/frozen_costs.h"
#include "operators/cpu/simd/library-inl.h"
#include "tests/testing.h"

namespace oarlock::cpu {
namespace {

static_assert(narrow::kLanes<float> == 4 && narrow::TileVectors(kTileRows) == 4);

// The parameter is the instruction set that the copy is held against.
class NarrowVectors : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    const std::string_view best = LibraryFor(CurrentFlags().isa()).isa;
    if (best != "avx512" && best != GetParam()) GTEST_SKIP() << "this CPU has no " << GetParam();
    SetFlag("FLAGS_cpu_isa", GetParam());
    ASSERT_EQ(LibraryFor(CurrentFlags().isa()).isa, GetParam());
  }

 private:
  IsaGuard isa_{"auto"};
  FloatMode mode_;
};

INSTANTIATE_TEST_SUITE_P(, NarrowVectors, testing::Values("avx2", "avx512"),
                         [](const auto& info) { return info.param; });

DType RandomDType(Random& random) { return random.OneIn(2) ? DType::kFloat32 : DType::kFloat64; }

// Of all magnitudes, with a few of the edge cases.
Tensor WildFloats(Random& random, const Shape& shape, DType dtype) {
  Tensor tensor({dtype, shape});
  VisitFloat(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const std::vector<T> edges = {0,
                                  Limits::infinity(),
                                  Limits::quiet_NaN(),
                                  Limits::max(),
                                  Limits::min(),
                                  Limits::denorm_min()};
    for (T& x : tensor.elements<T>()) {
      const double mantissa = random.Real(0, 1);
      x = random.OneIn(50) ? random.Pick(edges)
                           : static_cast<T>(std::ldexp(mantissa, random.Int(-12, 18)));
      if (random.OneIn(2)) x = -x;
    }
  });
  return tensor;
}

// Runs a step from the rows of `in` into a copy of `out`. The contract leaves out NaN payloads.
Tensor Apply(VectorFunction function, const Tensor& in, const Tensor& out) {
  Tensor result = out.Clone();
  VectorStep step;
  step.operands[0] = {0, out.shape()[0] == 1 ? 0 : out.shape()[1], 1};
  step.operands[1] = {1, in.shape()[1], 1};
  const std::array pointers = {result.data(), in.data()};
  function(step, pointers.data(), in.shape()[0], in.shape()[1]);
  VisitFloat(in.dtype(), [&]<class T>(T) {
    for (T& x : result.elements<T>()) x = std::isnan(x) ? std::numeric_limits<T>::quiet_NaN() : x;
  });
  return result;
}

TEST_P(NarrowVectors, GiveTheSameElementaryFunctions) {
  using enum ElementwiseOp;
  ForSeeds(200, [](Random& random) {
    const DType dtype = RandomDType(random);
    const Tensor x = WildFloats(random, {3, random.Int(1, 100)}, dtype);
    for (const ElementwiseOp op :
         {kExp, kLog, kSqrt, kSin, kCos, kTanh, kSigmoid, kErf, kAtan, kFloor}) {
      const VectorForm form = {op, dtype, dtype};
      const VectorFunction function =
          VisitFloat(dtype, [&]<class T>(T) { return narrow::FindFor<T>(form); });
      EXPECT_TRUE(Apply(function, x, x) == Apply(LibraryFor(CurrentFlags().isa()).find(form), x, x))
          << Name(op) << " of " << x.type();
    }
  });
}

TEST_P(NarrowVectors, GiveTheSameReductions) {
  using enum VectorForm::Reduce;
  ForSeeds(200, [](Random& random) {
    const DType dtype = RandomDType(random);
    const Shape shape = {random.Int(1, 5), random.Int(1, random.OneIn(10) ? 20'000 : 200)};
    const Tensor x =
        random.OneIn(4) ? WildFloats(random, shape, dtype) : random.Floats(shape, dtype);
    for (const auto fold : {kRows, kColumns, kIntoColumns}) {
      const Tensor out =
          random.Floats(fold == kRows ? Shape{shape[0], 1} : Shape{1, shape[1]}, dtype);
      for (const auto op :
           {ElementwiseOp::kAdd, ElementwiseOp::kMaximum, ElementwiseOp::kMinimum}) {
        const VectorForm form = {.op = op, .input = dtype, .output = dtype, .reduce = fold};
        EXPECT_TRUE(Apply(narrow::FindReduction(form), x, out) ==
                    Apply(LibraryFor(CurrentFlags().isa()).find(form), x, out))
            << Name(op) << " of " << x.type() << ", fold " << static_cast<int>(fold);
      }
    }
  });
}

TEST_P(NarrowVectors, GiveTheSameProducts) {
  ForSeeds(500, [](Random& random) {
    const DType dtype = RandomDType(random);
    const int64_t m = random.Int(1, 20);
    const int64_t n = random.Int(1, 140);
    const int64_t k = random.Int(1, random.OneIn(8) ? frozen::kProductDepth : 20);
    const bool transpose_a = random.OneIn(2);
    const bool transpose_b = random.OneIn(2);
    const bool accumulate = random.OneIn(2);
    const Tensor a = random.Floats({m * k}, dtype);
    const Tensor b = random.Floats({k * n}, dtype);
    const Tensor c = random.Floats({m, n + 3}, dtype);  // The last columns must stay as they are.
    const auto multiply = [&](const ProductFunctions& functions) {
      const int64_t lanes = functions.lanes;
      const Tensor panels({dtype, {k * RoundUp(n, lanes)}});
      functions.pack(
          {b.data(), transpose_b ? 1 : n, transpose_b ? k : 1, k, n, panels.data(), k * lanes});
      Tensor result = c.Clone();
      functions.multiply({a.data(), transpose_a ? 1 : k, transpose_a ? m : 1, panels.data(),
                          k * lanes, lanes, result.data(), n + 3, m, n, k, accumulate});
      return result;
    };

    // What the header promises: one chain of fused multiply-adds for each element.
    const Tensor expected = c.Clone();
    VisitFloat(dtype, [&]<class T>(T) {
      const std::span<T> left = a.elements<T>();
      const std::span<T> right = b.elements<T>();
      for (int64_t i = 0; i < m; ++i) {
        for (int64_t j = 0; j < n; ++j) {
          T sum = 0;
          for (int64_t p = 0; p < k; ++p) {
            sum = std::fma(left[transpose_a ? p * m + i : i * k + p],
                           right[transpose_b ? j * k + p : p * n + j], sum);
          }
          T& element = expected.elements<T>()[i * (n + 3) + j];
          element = accumulate ? element + sum : sum;
        }
      }
    });
    SCOPED_TRACE(Str(dtype, ' ', m, " x ", n, " x ", k));
    EXPECT_TRUE(multiply(narrow::FindProduct(dtype)) == expected);
    EXPECT_TRUE(multiply(LibraryFor(CurrentFlags().isa()).product(dtype)) == expected);
  });
}

}  // namespace
}  // namespace oarlock::cpu

#endif
