// product-bench: times the float32 matrix product on one core, with its right operand packed,
// beside that core's FMA peak. The two are timed in turns, and the median ratio is reported.
#include <gflags/gflags.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include "framework/flags.h"
#include "framework/platform/float_mode.h"
#include "framework/registry.h"
#include "operators/cpu/product/product_kernel.h"
#include "operators/cpu/simd/vector_library.h"
#include "tools/bench/startup.h"

DEFINE_string(sizes, "4x64x32,20x832x200,400x10048x200,1024x1024x1024",
              "The products to time, each as MxNxK, with commas between them.");

namespace oarlock::bench {
namespace {

constexpr int kTurns = 31;
constexpr double kFlopsPerTurn = 1e9;

// `work` returns the number of floating-point operations that it did.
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

// A matrix of [m, k] times one of [k, n].
struct ProductSize {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
};

std::vector<ProductSize> ParseSizes(const std::string& text) {
  std::vector<ProductSize> sizes;
  std::istringstream list(text);
  for (std::string entry; std::getline(list, entry, ',');) {
    auto& [m, n, k] = sizes.emplace_back();
    std::istringstream fields(entry);
    char first_mark = 0;
    char second_mark = 0;
    const bool parsed = fields >> m >> first_mark >> n >> second_mark >> k && fields.eof();
    Require(parsed && first_mark == 'x' && second_mark == 'x' && std::min({m, n, k}) > 0,
            "--sizes must look like 4x64x32,20x832x200, but it has '", entry, "'");
  }
  Require(!sizes.empty(), "--sizes names no product");
  return sizes;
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
  PrimitiveCall call{&FindOp("product"), {}, {operand({m, k}), operand({k, n})}, {operand({m, n})}};
  call.isa = CurrentFlags().isa();
  const int packed = operand({cpu::PackedSize(call.inputs[1])}).buffer;
  const Buffers buffers(slots.data(), addresses.data());
  KernelContext context;
  cpu::MakePackKernel(call.inputs[1], packed, call.isa)->Run(buffers, context);
  call.inputs[1].buffer = packed;
  const auto product = cpu::MakeFusedProductKernel(call, {.packed = true});
  const auto spin = cpu::LibraryFor(CurrentFlags().isa()).product(DType::kFloat32).spin;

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

int MeasureAll() {
  const std::vector<ProductSize> sizes = ParseSizes(FLAGS_sizes);
  const FloatMode mode(FloatMode::kFlushing);
  std::printf("M x N x K, on %s\n", std::string(cpu::LibraryFor(CurrentFlags().isa()).isa).c_str());
  for (const auto& [m, n, k] : sizes) Measure(m, n, k);
  return 0;
}

}  // namespace
}  // namespace oarlock::bench

int main(int argc, char** argv) {
  return oarlock::bench::RunMain(argc, argv,
                                 "times matrix products on one core: [--sizes MxNxK,...]",
                                 oarlock::bench::MeasureAll);
}
