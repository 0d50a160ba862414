// The C API's configs and predictors.
#include <algorithm>
#include <string_view>

#include "executor/predictor/c/boundary.h"
#include "executor/predictor/predictor.h"

struct OAR_Config {
  oarlock::inference::Config values;
};

struct OAR_Predictor {
  std::unique_ptr<oarlock::inference::Predictor> runner;
  std::vector<std::string> inputs = runner->GetInputNames();
  std::vector<std::string> outputs = runner->GetOutputNames();
  std::vector<std::pair<std::string, std::string>> custom_metadata = {
      runner->GetModelMeta().custom_metadata_map.begin(),
      runner->GetModelMeta().custom_metadata_map.end()};
};

namespace oarlock::c {
namespace {

inference::Config& Of(OAR_Config* config) { return NotNull(config, "config")->values; }

inference::Predictor& Of(const OAR_Predictor* predictor) {
  return *NotNull(predictor, "predictor")->runner;
}

const char* OrEmpty(const char* text) { return text == nullptr ? "" : text; }

}  // namespace

extern "C" {

OAR_Status OAR_ConfigCreate(OAR_Config** config) {
  return Create(__func__, config, [&] { return inference::Config(); });
}

void OAR_ConfigDestroy(OAR_Config* config) { delete config; }

OAR_Status OAR_ConfigSetModel(OAR_Config* config, const char* model, const char* params) {
  return Guard(__func__, [&] { Of(config).SetModel(NotNull(model, "model"), OrEmpty(params)); });
}

OAR_Status OAR_ConfigSetModelBuffer(OAR_Config* config, const void* model, size_t model_size,
                                    const void* params, size_t params_size) {
  return Guard(__func__, [&] {
    Of(config).SetModelBuffer(static_cast<const char*>(NotNull(model, "model")), model_size,
                              static_cast<const char*>(params), params_size);
  });
}

OAR_Status OAR_ConfigSetCpuMathLibraryNumThreads(OAR_Config* config, int32_t threads) {
  return Guard(__func__, [&] { Of(config).SetCpuMathLibraryNumThreads(threads); });
}

OAR_Status OAR_ConfigSwitchIrOptim(OAR_Config* config, bool on) {
  return Guard(__func__, [&] { Of(config).SwitchIrOptim(on); });
}

OAR_Status OAR_ConfigEnableUseGpu(OAR_Config* config, int32_t device_id) {
  return Guard(__func__, [&] { Of(config).EnableUseGpu(0, ToGpu(device_id).index); });
}

OAR_Status OAR_ConfigDisableGpu(OAR_Config* config) {
  return Guard(__func__, [&] { Of(config).DisableGpu(); });
}

OAR_Status OAR_ConfigEnableONNXRuntime(OAR_Config* config, const char* library) {
  return Guard(__func__, [&] { Of(config).EnableONNXRuntime(OrEmpty(library)); });
}

OAR_Status OAR_ConfigDisableONNXRuntime(OAR_Config* config) {
  return Guard(__func__, [&] { Of(config).DisableONNXRuntime(); });
}

OAR_Status OAR_ConfigEnableORTOptimization(OAR_Config* config) {
  return Guard(__func__, [&] { Of(config).EnableORTOptimization(); });
}

OAR_Status OAR_PredictorCreate(const OAR_Config* config, OAR_Predictor** predictor) {
  return Create(__func__, predictor,
                [&] { return inference::CreatePredictor(NotNull(config, "config")->values); });
}

OAR_Status OAR_PredictorClone(const OAR_Predictor* predictor, OAR_Predictor** clone) {
  return Create(__func__, clone, [&] { return Of(predictor).Clone(); });
}

void OAR_PredictorDestroy(OAR_Predictor* predictor) { delete predictor; }

OAR_Status OAR_PredictorGetInputNum(const OAR_Predictor* predictor, size_t* count) {
  return Guard(__func__,
               [&] { *NotNull(count, "count") = NotNull(predictor, "predictor")->inputs.size(); });
}

OAR_Status OAR_PredictorGetOutputNum(const OAR_Predictor* predictor, size_t* count) {
  return Guard(__func__,
               [&] { *NotNull(count, "count") = NotNull(predictor, "predictor")->outputs.size(); });
}

OAR_Status OAR_PredictorGetInputName(const OAR_Predictor* predictor, size_t index,
                                     const char** name) {
  return Guard(__func__, [&] {
    *NotNull(name, "name") = NameAt(NotNull(predictor, "predictor")->inputs, index, "input");
  });
}

OAR_Status OAR_PredictorGetOutputName(const OAR_Predictor* predictor, size_t index,
                                      const char** name) {
  return Guard(__func__, [&] {
    *NotNull(name, "name") = NameAt(NotNull(predictor, "predictor")->outputs, index, "output");
  });
}

OAR_Status OAR_PredictorGetInputHandle(OAR_Predictor* predictor, const char* name,
                                       OAR_Tensor** tensor) {
  return Create(__func__, tensor,
                [&] { return Of(predictor).GetInputHandle(NotNull(name, "name")); });
}

OAR_Status OAR_PredictorGetOutputHandle(OAR_Predictor* predictor, const char* name,
                                        OAR_Tensor** tensor) {
  return Create(__func__, tensor,
                [&] { return Of(predictor).GetOutputHandle(NotNull(name, "name")); });
}

OAR_Status OAR_PredictorRun(OAR_Predictor* predictor) {
  return Guard(__func__, [&] { Of(predictor).Run(); });
}

OAR_Status OAR_PredictorTryShrinkMemory(OAR_Predictor* predictor) {
  return Guard(__func__, [&] { Of(predictor).TryShrinkMemory(); });
}

OAR_Status OAR_PredictorGetModelText(const OAR_Predictor* predictor, const char* field,
                                     const char** text) {
  return Guard(__func__, [&] {
    const ModelMetadata& metadata = Of(predictor).GetModelMeta();
    const std::string_view name = NotNull(field, "field");
    NotNull(text, "text");
    const auto* const found = std::ranges::find_if(
        kMetadataTexts, [&](const MetadataText& each) { return each.name == name; });
    Require(found != kMetadataTexts.end(), "a model has no text '", name, "'; it has ",
            Join(kMetadataTexts, [](const MetadataText& each) { return each.name; }));
    *text = (metadata.*found->member).c_str();
  });
}

OAR_Status OAR_PredictorGetModelVersion(const OAR_Predictor* predictor, int64_t* version) {
  return Guard(__func__,
               [&] { *NotNull(version, "version") = Of(predictor).GetModelMeta().version; });
}

OAR_Status OAR_PredictorGetCustomMetadataNum(const OAR_Predictor* predictor, size_t* count) {
  return Guard(__func__, [&] {
    *NotNull(count, "count") = NotNull(predictor, "predictor")->custom_metadata.size();
  });
}

OAR_Status OAR_PredictorGetCustomMetadata(const OAR_Predictor* predictor, size_t index,
                                          const char** key, const char** value) {
  return Guard(__func__, [&] {
    const auto& entries = NotNull(predictor, "predictor")->custom_metadata;
    NotNull(key, "key");
    NotNull(value, "value");
    if (index >= entries.size()) {
      Fail(ErrorKind::kIndex, "there is no entry of metadata at the index ", index,
           "; the model has ", entries.size());
    }
    *key = entries[index].first.c_str();
    *value = entries[index].second.c_str();
  });
}

}  // extern "C"

}  // namespace oarlock::c
