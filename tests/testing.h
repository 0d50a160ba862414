// What the C++ tests share.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "framework/flags.h"
#include "framework/tensor.h"

namespace oarlock {

// The same numbers with every standard library, which its distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // Both ends included.
  int Int(int64_t low, int64_t high) {
    return static_cast<int>(low + static_cast<int64_t>(engine_() % (high - low + 1)));
  }
  bool OneIn(int count) { return Int(1, count) == 1; }
  double Real(double low, double high) {
    return low + (high - low) * 0x1p-53 * static_cast<double>(engine_() >> 11);
  }
  template <class T>
  T Pick(const std::vector<T>& choices) {
    return choices[Int(0, std::ssize(choices) - 1)];
  }
  template <class T, uint32_t kInline>
  T Pick(const SmallVector<T, kInline>& choices) {
    return choices[Int(0, std::ssize(choices) - 1)];
  }
  // Uniform between -scale and scale.
  Tensor Floats(Shape shape, DType dtype = DType::kFloat32, double scale = 1) {
    Tensor tensor({dtype, std::move(shape)});
    VisitFloat(dtype, [&]<class T>(T) {
      for (T& element : tensor.elements<T>()) element = static_cast<T>(Real(-scale, scale));
    });
    return tensor;
  }

 private:
  std::mt19937_64 engine_;
};

// A slow build takes a share of the seeds. Unoptimised and emulated, a test takes a hundred times
// as long, and under a sanitizer thirty times.
constexpr int SeedsTaken(int count) {
#if defined(OARLOCK_QUICK)
  return (count + 19) / 20;
#elif defined(OARLOCK_SANITIZED)
  return (count + 3) / 4;
#else
  return count;
#endif
}

// Calls `check(random)` for SeedsTaken(count) seeds, up to the first that fails, which the failure
// names. They start from 0, or from --gtest_random_seed.
template <class Check>
void ForSeeds(int count, const Check& check) {
  count = SeedsTaken(count);
  const int first = GTEST_FLAG_GET(random_seed);
  for (int seed = first; seed < first + count && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(Str("--gtest_random_seed=", seed));
    Random random(seed);
    EXPECT_NO_THROW(check(random));
  }
}

// Sets FLAGS_cpu_isa while it lives.
class IsaGuard {
 public:
  explicit IsaGuard(std::string_view isa) { SetFlag("FLAGS_cpu_isa", isa); }
  IsaGuard(const IsaGuard&) = delete;
  IsaGuard& operator=(const IsaGuard&) = delete;
  ~IsaGuard() { SetFlag("FLAGS_cpu_isa", saved_); }

 private:
  std::string saved_ = CurrentFlags().cpu_isa;
};

// The Error that `action` must throw.
template <class Action>
Error ErrorOf(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    return error;
  }
  ADD_FAILURE() << "nothing was thrown";
  return {ErrorKind::kState, ""};
}

}  // namespace oarlock
