#include "tests/fuzz/exercise.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "executor/executor.h"
#include "executor/explain.h"
#include "executor/planning/plan.h"
#include "executor/predictor/native/fold.h"
#include "framework/passes/clone.h"

// The library maps its large tensors itself, where AddressSanitizer does not watch them. Here it is
// out of memory instead, so a model may ask for any size. Generated code does get its pages.
extern "C" void* mmap(void* address, size_t bytes, int protection, int flags, int file,
                      off_t offset) noexcept {
  constexpr size_t kLargestCode = (2 << 20) - 1;
  if (bytes <= kLargestCode) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<void*>(
        syscall(SYS_mmap, address, bytes, protection, flags, file, offset));
  }
  errno = ENOMEM;
  return MAP_FAILED;
}

namespace oarlock::fuzz {
namespace {

constexpr int64_t kMostElements = 1 << 14;
constexpr double kLongestRunNanoseconds = 1e6;

Feeds FeedsFor(const Program& program, uint64_t salt) {
  constexpr std::array<int64_t, 8> kSizes = {2, 3, 4, 2, 3, 6, 1, 0};
  Feeds feeds;
  for (const auto& var : program.vars()) {
    if (!var->is_data) continue;
    TensorType type = *var;
    std::ranges::replace(type.shape, kUnknownSize, kSizes[salt % kSizes.size()]);
    feeds.emplace_back(var->name, SmallTensor(type, salt / kSizes.size()));
  }
  return feeds;
}

void PlanAndRun(const Model& model, const BuildStrategy& strategy, uint64_t salt) {
  Scope scope;
  for (const auto& [name, value] : model.values) scope.Set(name, value.Clone());
  const Feeds feeds = FeedsFor(*model.program, salt);
  // A loop need not end.
  const RunOptions options = {strategy, [] { Fail(ErrorKind::kInterrupted, "time is up"); }};
  Executor executor;  // tools/fuzz sets the threads.
  const auto plan = executor.PlanAsRun(*model.program, scope, feeds, model.fetches, options);
  if (salt % 17 == 0) Str(*model.program, Explain(*plan).Text(), Explain(*plan).Dot());
  if (plan->root().plan().needs.nanoseconds <= kLongestRunNanoseconds)
    executor.Run(*model.program, scope, feeds, model.fetches, options);
}

}  // namespace

Tensor SmallTensor(const TensorType& type, uint64_t salt) {
  Require(type.shape.Count() <= kMostElements, "the harness makes no tensor of ", type);
  Tensor tensor(type);
  VisitAnyDType(type.dtype, [&]<class T>(T) {
    for (T& element : tensor.elements<T>())
      element = static_cast<T>(static_cast<double>(salt++ % 3) + (IsFloat(type.dtype) ? -0.5 : 0));
  });
  return tensor;
}

void Exercise(const Model& model, uint64_t salt) {
  BuildStrategy strategy;
  const uint64_t way = salt % 8;
  strategy.enable_fusion = way != 0;
  if (way == 1) strategy.recompute = Recompute::kMirror;
  // As a predictor does.
  strategy.precompute = way >= 5 && model.kind == ModelKind::kInference;
  if (!strategy.precompute) return PlanAndRun(model, strategy, salt / 8);
  Model copy{model.kind, Clone(*model.program), model.feeds, model.fetches, model.values};
  PlanAndRun(inference::Fold(std::move(copy)), strategy, salt / 8);
}

}  // namespace oarlock::fuzz
