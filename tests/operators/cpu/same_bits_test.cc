// Hashes of results, which are the same with AVX2, AVX-512 and NEON. A release that changes a
// rounding changes them, knowingly.
//
// C++ leaves the order of a call's arguments open, and compilers differ in it. So no call here has
// two arguments that draw numbers or build ops.
#include <cmath>
#include <limits>
#include <sstream>

#include "executor/executor.h"
#include "framework/float_conversion.h"
#include "framework/program.h"
#include "framework/random_state.h"
#include "operators/control_flow/static_rnn.h"
#include "operators/cpu/simd/vector_library.h"
#include "operators/nn/cells.h"
#include "operators/ops.h"
#include "operators/quantized/compressed_product.h"
#include "operators/training/optimizer.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

// FNV-1a of the bytes. NaN payloads are not promised, so all NaNs count as one.
std::string HashOfBits(const std::vector<Tensor>& tensors) {
  uint64_t hash = 0xCBF29CE484222325;
  for (const Tensor& tensor : tensors) {
    const Tensor copy = tensor.Clone();
    if (copy.dtype() == DType::kFloat32 || copy.dtype() == DType::kFloat64) {
      VisitFloat(copy.dtype(), [&]<class T>(T) {
        for (T& x : copy.elements<T>()) x = std::isnan(x) ? std::numeric_limits<T>::quiet_NaN() : x;
      });
    }
    for (const std::byte byte : copy.bytes())
      hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
  }
  return (std::ostringstream() << std::hex << hash).str();
}

std::vector<std::string> InstructionSetsWithFma() {
#if defined(__x86_64__)
  const std::string_view best = cpu::LibraryFor(Isa::kAuto).isa;
  if (best == "avx512") return {"avx512", "avx2"};
  if (best == "avx2") return {"avx2"};
  return {};
#else
  return {"portable"};
#endif
}

class SameBits : public testing::Test {
 protected:
  void SetUp() override {
    if (InstructionSetsWithFma().empty()) GTEST_SKIP() << "this CPU has no FMA";
  }

  // A persistable, so that what reads it is not folded as a constant.
  Value Input(const Tensor& tensor) {
    const std::string name = Str('x', inputs_.size());
    inputs_[name] = tensor;
    return main_.Persistable(name, tensor.type());
  }

  Value Weight(const Shape& shape, double scale = 0.2) {
    const Value first = startup_.Constant(random_.Floats(shape, DType::kFloat32, scale));
    return weights_.emplace_back(Parameter(main_, Str('w', weights_.size()), first));
  }

  Tensor Bytes(const Shape& shape, DType dtype) {
    Tensor tensor({dtype, shape});
    for (std::byte& byte : tensor.bytes()) byte = static_cast<std::byte>(random_.Int(0, 255));
    return tensor;
  }

  Value Dense(Value x, int64_t width) {
    const Value product = MatMul(x, Weight({x.shape().back(), width}));
    return product + Weight({width});
  }

  Value Normalized(Value x) {
    const Value scale = Weight({x.shape().back()}) + 1;
    return LayerNorm(x, scale, Weight({x.shape().back()}));
  }

  void Add(const Values& results) {
    results_.insert(results_.end(), results.begin(), results.end());
  }

  // Expects the hash of the results of the last of `runs` runs.
  void ExpectHash(const std::string& expected, int runs = 1) {
    std::vector<std::string> fetches;
    for (const Value result : results_) fetches.push_back(VarOf(result).name);
    for (const std::string& isa : InstructionSetsWithFma()) {
      const IsaGuard guard(isa);
      for (const int threads : {1, 2}) {
        Scope scope;
        Seed(0, scope);
        for (const auto& [name, tensor] : inputs_) scope.Set(name, tensor);
        Executor executor({}, threads);
        executor.Run(startup_, scope);
        first_ = last_ = executor.Run(main_, scope, {}, fetches);
        for (int run = 1; run < runs; ++run) last_ = executor.Run(main_, scope, {}, fetches);
        EXPECT_EQ(HashOfBits(last_), expected) << isa << " on " << threads << " threads";
      }
    }
  }

  Random random_{0};
  Program main_;
  Program startup_;
  NamedTensors inputs_;
  Values weights_;
  Values results_;
  std::vector<Tensor> first_;  // The results of the first run, and of the last.
  std::vector<Tensor> last_;
};

TEST_F(SameBits, OfTrainedWeights) {
  Value x = Input(random_.Floats({8, 3, 12, 12}));
  x = Call("conv", {x, Weight({16, 3, 3, 3})}, {{"padding", Ints{1, 1, 1, 1}}});
  const Value mean = Input(random_.Floats({16}));
  const Values norm = {x, Weight({16}) + 1, Weight({16}), mean, Square(mean)};
  x = Call("gelu", {CallMany("batch_norm_training", norm).front()});
  x = Call("max_pool", {x}, {{"kernel", Ints{2, 2}}, {"strides", Ints{2, 2}}});
  x = Transpose(Reshape(x, {8, 16, 36}), {2, 0, 1});

  const CellWeights cell = {Weight({128, 16}), Weight({128, 32}), Weight({128}), Weight({128})};
  const Value zeros = Full(x, {8, 32}, 0);
  StaticRnn rnn(main_);
  rnn.Step([&] {
    const LstmState previous = {rnn.Memory(zeros), rnn.Memory(zeros)};
    const LstmState next = LstmCell(rnn.StepInput(x), previous, cell);
    rnn.UpdateMemory(previous.hidden, next.hidden);
    rnn.UpdateMemory(previous.cell, next.cell);
    rnn.StepOutput(next.hidden);
  });
  x = Transpose(rnn.outputs()[0], {1, 0, 2});

  const auto heads = [&] { return Reshape(Dense(x, 32), {8, 36, 4, 8}); };
  const Value attended = Reshape(Call("attention", {heads(), heads(), heads()}), {8, 36, 32});
  x = Normalized(x + Dropout(Dense(attended, 32), 0.1));
  x = Normalized(x + Dropout(Dense(Relu(Dense(x, 64)), 32), 0.1));

  const Value labels = Input(Tensor::Of<int64_t>({8}, {0, 1, 2, 3, 4, 0, 1, 2}));
  const Value loss = CrossEntropy(Dense(Mean(x, {1}), 5), labels);
  Optimizer adam = Adam(1e-2);
  adam.clip_norm = 1;
  Minimize(loss, adam, startup_);

  Add({loss});
  Add(weights_);
  ExpectHash("3bab3b584e58677b", /*runs=*/10);
  EXPECT_LT(last_[0].At<double>(0), first_[0].At<double>(0));
}

TEST_F(SameBits, OfElementaryFunctionsAndCasts) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    Tensor numbers({dtype, {23, 19}});
    VisitFloat(dtype, [&]<class T>(T) {
      using Limits = std::numeric_limits<T>;
      const std::vector<T> edges = {
          0, 1, Limits::infinity(), Limits::quiet_NaN(), Limits::max(), Limits::denorm_min()};
      for (T& x : numbers.elements<T>()) {
        const double mantissa = random_.Real(0, 1);
        const int exponent = random_.Int(-12, random_.OneIn(4) ? 70 : 8);
        x = random_.OneIn(12) ? random_.Pick(edges)
                              : static_cast<T>(std::ldexp(mantissa, exponent));
        if (random_.OneIn(2)) x = -x;
      }
    });
    const Value x = Input(numbers);
    const Value y = Reshape(Transpose(x, {1, 0}), {23, 19});
    for (const char* op : {"exp", "log", "sqrt", "sin", "cos", "tanh", "sigmoid", "erf", "atan",
                           "floor", "relu", "softmax"})
      Add({Call(op, {x})});
    Add({x / y, Maximum(x, y), Minimum(x, y), FloorDivide(x, y), Pow(x, y), x < y});
    Add({Sum(x, {0}), Sum(x, {1}), Max(x, {0}), Min(x, {1}), ArgMax(x, 1)});
    for (const DType to : {DType::kInt64, DType::kInt32, DType::kInt8, DType::kUInt8, DType::kBool})
      Add({Cast(x, to)});
    for (const DType to : {DType::kFloat16, DType::kBFloat16}) Add({Cast(Cast(x, to), dtype)});
  }
  ExpectHash("fa3e716d22a88329");
}

TEST_F(SameBits, OfLinearAlgebraSortsAndScans) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    for (const int64_t size : {3, 37}) {
      const Value a = Input(random_.Floats({5, size, size}, dtype));
      const Value square = MatMul(a, a, /*transpose_a=*/true);
      for (const char* op : {"qr", "svd", "eigh"}) Add(CallMany(op, {square}));
      Add({Call("solve", {a, square}), Call("cumsum", {a}, {{"axis", 2}})});
    }
    const Value line = Call("floor", {Input(random_.Floats({2, 700}, dtype, 100))});
    const Value count = main_.Constant(Tensor::Of<int64_t>({}, {600}));
    Add(CallMany("topk", {line, count}));
  }
  ExpectHash("85f24cfc36db5a6d");
}

TEST_F(SameBits, OfProductsOfBytes) {
  for (const DType pixels : {DType::kUInt8, DType::kInt8}) {
    for (const DType weights : {DType::kUInt8, DType::kInt8}) {
      const auto operands = [&](const Shape& x, const Shape& w) {
        return Values{Input(Bytes(x, pixels)), Input(Bytes(w, weights)), Input(Bytes({}, pixels)),
                      Input(Bytes({}, weights))};
      };
      Add({Call("integer_matmul", operands({7, 70}, {70, 37}))});
      Add({Call("integer_conv", operands({2, 6, 7, 5}, {18, 5, 3, 3}))});
      Add({Call("integer_conv", operands({2, 6, 7, 19}, {19, 1, 3, 3}), {{"groups", 19}})});
    }
  }
  ExpectHash("2377c94b73b2293a");
}

TEST_F(SameBits, OfProductsWithCompressedWeights) {
  constexpr int64_t kDepth = 90;
  for (const int64_t rows : {1, 9}) {
    const Value x = Input(random_.Floats({rows, kDepth}));
    for (const int64_t bits : {4, 8}) {
      const Tensor codes = Bytes({37, 3, 4 * bits}, DType::kUInt8);
      const Tensor scales = random_.Floats({37, 3});
      const Tensor zeros = Bytes({37, 3}, DType::kUInt8);
      const auto matrix = CompressedWeights::OfBlocks(codes, scales, zeros, bits, kDepth);
      Add({matrix.Multiply(x), matrix.Multiply(x, /*rounds=*/true)});
    }
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
      const Tensor halves = ConvertFloats(random_.Floats({kDepth, 37}), dtype);
      Add({CompressedWeights::OfHalves(halves, /*transposed=*/false).Multiply(x)});
    }
  }
  ExpectHash("e4ecfd93caa7ea27");
}

}  // namespace
}  // namespace oarlock
