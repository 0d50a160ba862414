// product-bench [M N K]...: the float32 matrix product on one core, with its right operand packed,
// beside that core's FMA peak. The two are timed in turns, and the median ratio is reported.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "framework/float_mode.h"
#include "framework/registry.h"
#include "operators/cpu/product_kernel.h"
#include "operators/cpu/vector_library.h"

namespace oarlock::bench {
namespace {

constexpr int kTurns = 31;
constexpr double kFlopsPerTurn = 1e9;

// `work` returns how many FLOP it did.
template <class Work>
double GigaFlops(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  double flops = 0;
  while (flops < kFlopsPerTurn) flops += work();
  return flops /
         std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

double Median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

void Measure(int64_t m, int64_t n, int64_t k) {
  std::vector<Tensor> tensors;
  std::vector<std::byte*> slots;
  std::vector<Address> addresses;
  const auto operand = [&](const Shape& shape) {
    const int buffer = static_cast<int>(slots.size());
    const auto elements =
        tensors.emplace_back(TensorType{DType::kFloat32, shape}).elements<float>();
    for (float& element : elements)
      element = static_cast<float>(std::rand()) / static_cast<float>(RAND_MAX) - 0.5F;
    slots.push_back(tensors.back().data());
    addresses.push_back({buffer, 0});
    return Operand{buffer, shape.Count(), DType::kFloat32, Layout::Dense(shape)};
  };
  PrimitiveCall call{&FindOp("product"), {}, {operand({m, k}), operand({k, n})}, operand({m, n})};
  const int packed = operand({cpu::PackedSize(call.inputs[1])}).buffer;
  const Buffers buffers(slots.data(), addresses.data());
  KernelContext context;
  cpu::MakePackKernel(call.inputs[1], packed)->Run(buffers, context);
  call.inputs[1].buffer = packed;
  const auto product = cpu::MakeFusedProductKernel(call, {.packed = true});
  const auto spin = cpu::ActiveLibrary().product(DType::kFloat32).spin;

  std::vector<double> speeds;
  std::vector<double> shares;
  for (int turn = 0; turn < kTurns; ++turn) {
    const double peak = GigaFlops([&] { return spin(100'000); });
    speeds.push_back(GigaFlops([&] {
      product->Run(buffers, context);
      return product->needs().flops;
    }));
    shares.push_back(speeds.back() / peak);
  }
  std::printf("%5ld x %5ld x %5ld  %6.1f GFLOP/s  %3.0f%% of peak\n", m, n, k, Median(speeds),
              100 * Median(shares));
}

}  // namespace
}  // namespace oarlock::bench

int main(int argc, char** argv) try {
  std::vector<int64_t> sizes = {4, 64, 32, 20, 832, 200, 400, 10048, 200, 1024, 1024, 1024};
  if (argc > 1) sizes.clear();
  for (int i = 1; i < argc; ++i) sizes.push_back(std::strtoll(argv[i], nullptr, 10));
  oarlock::Require(sizes.size() % 3 == 0 && *std::min_element(sizes.begin(), sizes.end()) > 0,
                   "usage: product-bench [M N K]...");
  const oarlock::FloatMode mode;
  std::printf("M x N x K, on %s\n", std::string(oarlock::cpu::ActiveLibrary().isa).c_str());
  for (size_t i = 0; i < sizes.size(); i += 3)
    oarlock::bench::Measure(sizes[i], sizes[i + 1], sizes[i + 2]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
