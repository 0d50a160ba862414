// The C API's trainers.
#include <optional>

#include "executor/predictor/c/boundary.h"
#include "executor/predictor/c/trainer.h"

struct OAR_Trainer {
  std::unique_ptr<oarlock::inference::Trainer> runner;
};

namespace oarlock::c {
namespace {

inference::Trainer& Of(const OAR_Trainer* trainer) { return *NotNull(trainer, "trainer")->runner; }

}  // namespace

extern "C" {

OAR_Status OAR_TrainerCreate(const char* checkpoint, OAR_Trainer** trainer) {
  return Create(__func__, trainer, [&] {
    return std::make_unique<inference::Trainer>(NotNull(checkpoint, "checkpoint"));
  });
}

void OAR_TrainerDestroy(OAR_Trainer* trainer) { delete trainer; }

OAR_Status OAR_TrainerEnableUseGpu(OAR_Trainer* trainer, int32_t device_id) {
  return Guard(__func__, [&] { Of(trainer).SetPlace(ToGpu(device_id)); });
}

OAR_Status OAR_TrainerDisableGpu(OAR_Trainer* trainer) {
  return Guard(__func__, [&] { Of(trainer).SetPlace({}); });
}

OAR_Status OAR_TrainerSetNumThreads(OAR_Trainer* trainer, int32_t threads) {
  return Guard(__func__, [&] { Of(trainer).SetThreads(threads); });
}

OAR_Status OAR_TrainerSetForceSequentialRun(OAR_Trainer* trainer, bool on) {
  return Guard(__func__, [&] { Of(trainer).Set(&BuildStrategy::force_sequential_run, on); });
}

OAR_Status OAR_TrainerSetEnableFusion(OAR_Trainer* trainer, bool on) {
  return Guard(__func__, [&] { Of(trainer).Set(&BuildStrategy::enable_fusion, on); });
}

OAR_Status OAR_TrainerSetRecompute(OAR_Trainer* trainer, const char* policy) {
  return Guard(__func__, [&] {
    Of(trainer).Set(&BuildStrategy::recompute, RecomputeNamed(NotNull(policy, "policy")));
  });
}

OAR_Status OAR_TrainerSetMemoryBudget(OAR_Trainer* trainer, int64_t bytes) {
  return Guard(__func__, [&] {
    Require(bytes >= -1, "the memory budget cannot be ", bytes, " bytes");
    Of(trainer).Set(&BuildStrategy::memory_budget, bytes < 0 ? std::nullopt : std::optional(bytes));
  });
}

OAR_Status OAR_TrainerGetInputNum(const OAR_Trainer* trainer, size_t* count) {
  return Guard(__func__, [&] { *NotNull(count, "count") = Of(trainer).input_names().size(); });
}

OAR_Status OAR_TrainerGetInputName(const OAR_Trainer* trainer, size_t index, const char** name) {
  return Guard(__func__,
               [&] { *NotNull(name, "name") = NameAt(Of(trainer).input_names(), index, "input"); });
}

OAR_Status OAR_TrainerGetLossName(const OAR_Trainer* trainer, const char** name) {
  return Guard(__func__, [&] { *NotNull(name, "name") = Of(trainer).loss_name().c_str(); });
}

OAR_Status OAR_TrainerGetInputHandle(OAR_Trainer* trainer, const char* name, OAR_Tensor** tensor) {
  return Create(__func__, tensor,
                [&] { return Of(trainer).GetInputHandle(NotNull(name, "name")); });
}

OAR_Status OAR_TrainerGetOutputHandle(OAR_Trainer* trainer, const char* name, OAR_Tensor** tensor) {
  return Create(__func__, tensor,
                [&] { return Of(trainer).GetOutputHandle(NotNull(name, "name")); });
}

OAR_Status OAR_TrainerRun(OAR_Trainer* trainer, const char* const* fetches, size_t count) {
  return Guard(__func__, [&] { Of(trainer).Run(ToNames(fetches, count, "fetches")); });
}

OAR_Status OAR_TrainerSetLearningRate(OAR_Trainer* trainer, double rate) {
  return Guard(__func__, [&] { Of(trainer).SetLearningRate(rate); });
}

OAR_Status OAR_TrainerStepSchedule(OAR_Trainer* trainer, double rate) {
  return Guard(__func__, [&] { Of(trainer).StepSchedule(rate); });
}

OAR_Status OAR_TrainerGetVariable(OAR_Trainer* trainer, const char* name, OAR_Tensor** tensor) {
  return Create(__func__, tensor, [&] { return Of(trainer).GetVariable(NotNull(name, "name")); });
}

OAR_Status OAR_TrainerSetVariable(OAR_Trainer* trainer, const char* name, OAR_DataType type,
                                  const void* data, size_t length) {
  return Guard(__func__, [&] {
    Of(trainer).SetVariable(NotNull(name, "name"), data, ToLength(length), ToDType(type));
  });
}

OAR_Status OAR_TrainerSave(OAR_Trainer* trainer, const char* prefix) {
  return Guard(__func__, [&] { Of(trainer).Save(NotNull(prefix, "prefix")); });
}

OAR_Status OAR_TrainerSaveInferenceModel(OAR_Trainer* trainer, const char* prefix,
                                         const char* const* feeds, size_t feed_count,
                                         const char* const* fetches, size_t fetch_count) {
  return Guard(__func__, [&] {
    Of(trainer).SaveInferenceModel(NotNull(prefix, "prefix"), ToNames(feeds, feed_count, "feeds"),
                                   ToNames(fetches, fetch_count, "fetches"));
  });
}

}  // extern "C"

}  // namespace oarlock::c
