// The sanitizers cannot see into generated code. So here every buffer lies between guard bytes, and
// ends at a page that cannot be read.
#include <sys/mman.h>

#include <cstring>

#include "framework/registry.h"
#include "operators/cpu/codegen/machine_code.h"
#include "operators/cpu/codegen/small_loop.h"
#include "operators/cpu/fused/tile_kernel.h"
#include "tests/testing.h"

namespace oarlock {
namespace {

class GuardedBuffers {
 public:
  // Bools are 0 or 1, and floats lie between -1 and 1.
  GuardedBuffers(Random random, const std::vector<TensorType>& types) {
    for (const TensorType& type : types) {
      auto* const region = static_cast<std::byte*>(
          mmap(nullptr, 2 * kRegion, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
      regions_.emplace_back(region, [](std::byte* start) { munmap(start, 2 * kRegion); });
      mprotect(region + kRegion, kRegion, PROT_NONE);
      std::memset(region, 0x5A, kRegion);
      std::byte* const data = starts.emplace_back(region + kRegion - type.Bytes());
      if (type.dtype == DType::kBool) {
        for (int64_t i = 0; i < type.Bytes(); ++i)
          data[i] = static_cast<std::byte>(random.OneIn(2));
      } else {
        std::memcpy(data, random.Floats(type.shape, type.dtype).data(), type.Bytes());
      }
    }
  }

  bool operator==(const GuardedBuffers& other) const {
    return std::ranges::equal(regions_, other.regions_, [](const auto& a, const auto& b) {
      return std::memcmp(a.get(), b.get(), kRegion) == 0;
    });
  }

  std::vector<std::byte*> starts;

 private:
  static constexpr int64_t kRegion = 64 << 10;

  std::vector<std::shared_ptr<std::byte>> regions_;
};

// Buffers 0 to 2 are x, a mask and a row. Buffers 3 and 4 get y = where(mask, tanh(x * row), x) and
// y < x.
struct MaskedProduct {
  MaskedProduct(Random& random, Isa instructions)
      : isa(instructions),
        dtype(random.OneIn(2) ? DType::kFloat32 : DType::kFloat64),
        shape{random.Int(1, 6), random.Int(1, 140)} {}

  std::vector<TensorType> Types() const {
    const TensorType bools = {DType::kBool, shape};
    return {{dtype, shape}, bools, {dtype, {shape[1]}}, {dtype, shape}, bools};
  }

  // `buffers` has the numbers that those five get.
  std::vector<PrimitiveCall> Calls(const Shape& of, std::array<int, 5> buffers, bool jit) const {
    const auto whole = [&](int buffer, DType type) {
      return Operand{buffer, of.Count(), type, Layout::Dense(of)};
    };
    const auto call = [&](const char* name, std::vector<Operand> inputs, const Operand& output) {
      return PrimitiveCall{&FindOp(name), {}, std::move(inputs), {output}, false, isa, jit};
    };
    const Operand x = whole(buffers[0], dtype);
    const Operand y = whole(buffers[3], dtype);
    const Operand row = {buffers[2], shape[1], dtype, Layout::Dense({shape[1]}).BroadcastTo(of)};
    return {call("multiply", {x, row}, whole(-1, dtype)),
            call("tanh", {whole(-1, dtype)}, whole(-2, dtype)),
            call("where", {whole(buffers[1], DType::kBool), whole(-2, dtype), x}, y),
            call("less", {y, x}, whole(buffers[4], DType::kBool))};
  }

  // Returns the size of the generated code.
  int64_t RunAsTiles(const GuardedBuffers& buffers, bool jit) const {
    const auto kernel = cpu::MakeFusedKernel(Calls(shape, {0, 1, 2, 3, 4}, jit), {shape[0]});
    RunAlone(*kernel, buffers.starts, false);
    return kernel->needs().code_bytes;
  }

  void RunAsLoop(const GuardedBuffers& buffers) const {
    cpu::SmallLoop loop = {.isa = isa, .sequences = 2, .outer_buffers = 1};
    for (const PrimitiveCall& call : Calls({shape[1]}, {0, 1, 4, -3, -4}, true))
      loop.calls.push_back({call});
    loop.results = {loop.calls[2].output(), loop.calls[3].output()};
    const int64_t row = shape[1] * ItemSize(dtype);
    const std::vector<std::byte*>& at = buffers.starts;
    const LoopCode::Cursors cursors = {
        {at[0], row}, {at[1], shape[1]}, {at[3], row}, {at[4], shape[1]}, {at[2]}};
    EXPECT_EQ(cpu::GenerateLoop(loop)->Run(cursors, shape[0]), shape[0]);
  }

  Isa isa;
  DType dtype;
  Shape shape;
};

TEST(GeneratedCode, TouchesOnlyItsBuffers) {
  if (cpu::GeneratedVectorBytes(Isa::kAuto) == 0) GTEST_SKIP() << "no code can be generated here";
  ForSeeds(200, [](Random& random) {
    const MaskedProduct program(random, random.OneIn(2) ? Isa::kAuto : Isa::kAvx2);
    const GuardedBuffers expected(random, program.Types());
    const GuardedBuffers tiles(random, program.Types());
    const GuardedBuffers loop(random, program.Types());
    EXPECT_EQ(program.RunAsTiles(expected, false), 0);
    EXPECT_GT(program.RunAsTiles(tiles, true), 0);
    program.RunAsLoop(loop);
    EXPECT_TRUE(tiles == expected);
    EXPECT_TRUE(loop == expected);
  });
}

}  // namespace
}  // namespace oarlock
