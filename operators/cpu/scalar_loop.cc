// Running scalar loops.
#include "operators/cpu/scalar_loop.h"

#include <cstring>
#include <functional>

#include "framework/place.h"
#include "operators/cpu/scalar_program.h"

namespace oarlock::cpu {
namespace {

using Batch = ScalarProgram::Batch;

constexpr double kOpNanoseconds = 1.5;
constexpr int64_t kStepsBetweenChecks = 1024;

// With a size that is fixed, memcpy is one move.
void CopyElement(std::byte* to, const std::byte* from, int32_t bytes) {
  if (bytes == 8) {
    std::memcpy(to, from, 8);
  } else if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else {
    *to = *from;
  }
}

template <class T, class Op, int kArity>
void RunArithmetic(const Batch& batch, std::byte* registers) {
  const auto read = [&](int32_t reg) { return *reinterpret_cast<const T*>(registers + reg); };
  T* out = reinterpret_cast<T*>(registers + batch.output);
  const int32_t* in = batch.inputs.data();
  for (const T* end = out + batch.count; out != end; ++out, in += kArity) {
    if constexpr (kArity == 1) {
      *out = Op()(read(in[0]));
    } else {
      *out = Op()(read(in[0]), read(in[1]));
    }
  }
}

class ScalarLoopKernel final : public Kernel {
 public:
  explicit ScalarLoopKernel(const ScalarLoop& loop)
      : program_(CompileScalars(loop)), steps_(loop.steps), reverse_(loop.reverse) {
    cursors_ = RoundUp(program_.register_bytes, kAlignment);
    needs_.scratch_bytes = cursors_ + (std::ssize(program_.loads) + std::ssize(program_.stores)) *
                                          int64_t{sizeof(std::byte*)};
    needs_.flops = static_cast<double>(program_.ops) * static_cast<double>(steps_);
    needs_.nanoseconds = kOpNanoseconds * needs_.flops;
  }

  void Run(const Buffers& buffers, KernelContext& context) const override {
    std::byte* const registers = context.scratch;
    std::memset(registers, 0, cursors_);
    const auto start = [&](const ScalarProgram::Transfer& transfer) {
      return buffers[transfer.buffer] + transfer.offset;
    };
    for (const auto& load : program_.first_loads)
      CopyElement(registers + load.reg, start(load), load.bytes);
    auto** const starts = reinterpret_cast<std::byte**>(registers + cursors_);
    std::byte** cursor = starts;
    for (const auto& load : program_.loads) *cursor++ = start(load);
    for (const auto& store : program_.stores) *cursor++ = start(store);

    for (int64_t done = 0; done < steps_; ++done) {
      const int64_t time = reverse_ ? steps_ - 1 - done : done;
      cursor = starts;
      for (const auto& load : program_.loads)
        CopyElement(registers + load.reg, *cursor++ + time * load.stride, load.bytes);
      for (const Batch& batch : program_.batches) batch.run(batch, registers);
      for (const auto& store : program_.stores)
        CopyElement(*cursor++ + time * store.stride, registers + store.reg, store.bytes);
      for (const auto& move : program_.moves)
        CopyElement(registers + move.to, registers + move.from, move.bytes);
      if (done % kStepsBetweenChecks == kStepsBetweenChecks - 1) context.Check();
    }
    for (const auto& store : program_.last_stores)
      CopyElement(start(store), registers + store.reg, store.bytes);
  }

 private:
  ScalarProgram program_;
  int64_t steps_;
  bool reverse_;
  int64_t cursors_;  // Where in the scratch the addresses of the loads and stores are.
};

}  // namespace

decltype(Batch::run) FindArithmetic(std::string_view op, DType dtype) {
  if (!IsFloat(dtype)) return nullptr;
  return VisitFloat(dtype, [&]<class T>(T) -> decltype(Batch::run) {
    if (op == "add") return RunArithmetic<T, std::plus<>, 2>;
    if (op == "subtract") return RunArithmetic<T, std::minus<>, 2>;
    if (op == "multiply") return RunArithmetic<T, std::multiplies<>, 2>;
    if (op == "divide") return RunArithmetic<T, std::divides<>, 2>;
    return op == "negate" ? RunArithmetic<T, std::negate<>, 1> : nullptr;
  });
}

void RunGathered(const Batch& batch, std::byte* registers) {
  std::array<std::byte*, 4> pointers = {registers + batch.output};
  const size_t arity = batch.staging.size();
  for (size_t i = 0; i < arity; ++i) {
    std::byte* to = pointers[i + 1] = registers + batch.staging[i];
    const int32_t bytes = batch.input_bytes[i];
    for (size_t at = i; at < batch.inputs.size(); at += arity, to += bytes)
      CopyElement(to, registers + batch.inputs[at], bytes);
  }
  batch.step.function(batch.step, pointers.data(), 1, batch.step.columns);
}

std::unique_ptr<Kernel> MakeScalarLoopKernel(const ScalarLoop& loop) {
  return std::make_unique<ScalarLoopKernel>(loop);
}

}  // namespace oarlock::cpu
