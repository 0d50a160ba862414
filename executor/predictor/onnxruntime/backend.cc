#include "executor/predictor/onnxruntime/backend.h"

#ifdef OARLOCK_ONNXRUNTIME

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <string>
#include <utility>
#include <vector>

#include "operators/interchange/onnx/element_type.h"
#include "operators/interchange/onnx/export/export.h"

namespace oarlock::inference {
namespace {

// The API version of the first release with opset 18, so that the header may be newer than the
// library.
constexpr uint32_t kApiVersion = 14;

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// The library is never unloaded, since it leaves thread-local destructors behind.
const OrtApi& LoadApi(const std::filesystem::path& library) {
  const std::string name = library.empty() ? "libonnxruntime.so" : library.string();
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    Fail(ErrorKind::kState, "cannot load ONNX Runtime: ", dlerror(),
         ". Install it, as with `pip install onnxruntime`, or give the path of its library");
  }
  const auto base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(handle, "OrtGetApiBase"));
  if (base == nullptr) Fail(ErrorKind::kState, name, " is not ONNX Runtime: ", dlerror());
  const OrtApi* api = base()->GetApi(kApiVersion);
  if (api == nullptr) {
    Fail(ErrorKind::kState, name, " is ONNX Runtime ", base()->GetVersionString(), ", but 1.",
         kApiVersion, " or later is needed");
  }
  return *api;
}

// The library with its environment, which sessions and outputs must not outlive.
class Runtime {
 public:
  // Errors come back as statuses, so it need not print them too.
  explicit Runtime(const std::filesystem::path& library)
      : api(LoadApi(library)),
        env(Make("start", api.ReleaseEnv, api.CreateEnv, ORT_LOGGING_LEVEL_FATAL, "oarlock")),
        memory(Make("start", api.ReleaseMemoryInfo, api.CreateCpuMemoryInfo, OrtDeviceAllocator,
                    OrtMemTypeDefault)) {
    Check("start", api.DisableTelemetryEvents(env.get()));
  }

  // `task` completes "ONNX Runtime cannot".
  void Check(const char* task, OrtStatus* status) const {
    if (status == nullptr) return;
    const Owned<OrtStatus> owned(status, api.ReleaseStatus);
    Fail(api.GetErrorCode(status) == ORT_NOT_IMPLEMENTED ? ErrorKind::kUnsupported
                                                         : ErrorKind::kValue,
         "ONNX Runtime cannot ", task, ": ", api.GetErrorMessage(status));
  }

  // Calls a function whose last argument receives a new object.
  template <class T, class Create, class... Arguments>
  Owned<T> Make(const char* task, void (*release)(T*), Create create,
                Arguments... arguments) const {
    T* made = nullptr;
    Check(task, create(arguments..., &made));
    return {made, release};
  }

  const OrtApi& api;
  const Owned<OrtEnv> env;
  const Owned<OrtMemoryInfo> memory;
};

// A loaded model. Any number of threads may run it at once.
class Session {
 public:
  Session(const Model& model, const OnnxRuntimeOptions& options)
      : runtime_(std::make_shared<Runtime>(options.library)),
        api_(runtime_->api),
        session_(nullptr, api_.ReleaseSession),
        feeds_(model.feeds) {
    constexpr const char* kTask = "load the converted model";
    onnx::Exported exported = onnx::Export(model);
    const auto settings =
        runtime_->Make(kTask, api_.ReleaseSessionOptions, api_.CreateSessionOptions);
    runtime_->Check(kTask, api_.SetIntraOpNumThreads(settings.get(), options.threads));
    runtime_->Check(kTask,
                    api_.SetSessionGraphOptimizationLevel(
                        settings.get(), options.optimize ? ORT_ENABLE_ALL : ORT_ENABLE_BASIC));
    session_ =
        runtime_->Make(kTask, api_.ReleaseSession, api_.CreateSessionFromArray, runtime_->env.get(),
                       exported.bytes.data(), exported.bytes.size(), settings.get());

    fetches_ = std::move(exported.outputs);
    for (const std::string& name : feeds_) input_names_.push_back(name.c_str());
    for (const std::string& name : fetches_) output_names_.push_back(name.c_str());
    for (const std::string& name : model.fetches)
      output_types_.push_back(model.program->GetVar(name).dtype);
  }

  // With `shrink`, the runtime's arena frees what it does not use once the run is over.
  std::vector<Tensor> Run(std::span<const Tensor> inputs, bool shrink) const {
    Require(inputs.size() == feeds_.size(), "the model takes ", feeds_.size(), " inputs, not ",
            inputs.size());
    std::vector<Owned<OrtValue>> bound;
    std::vector<const OrtValue*> given;
    given.reserve(inputs.size());
    for (const Tensor& input : inputs) given.push_back(bound.emplace_back(Bind(input)).get());

    Owned<OrtRunOptions> settings(nullptr, api_.ReleaseRunOptions);
    if (shrink) {
      settings = runtime_->Make(kRun, api_.ReleaseRunOptions, api_.CreateRunOptions);
      runtime_->Check(kRun, api_.AddRunConfigEntry(
                                settings.get(), "memory.enable_memory_arena_shrinkage", "cpu:0"));
    }

    std::vector<OrtValue*> results(fetches_.size());
    std::vector<Owned<OrtValue>> owned;
    owned.reserve(results.size());
    runtime_->Check(kRun,
                    api_.Run(session_.get(), settings.get(), input_names_.data(), given.data(),
                             given.size(), output_names_.data(), results.size(), results.data()));
    for (OrtValue* result : results) owned.emplace_back(result, api_.ReleaseValue);
    std::vector<Tensor> outputs;
    outputs.reserve(owned.size());
    for (size_t i = 0; i < owned.size(); ++i)
      outputs.push_back(Adopt(std::move(owned[i]), output_types_[i]));
    return outputs;
  }

 private:
  static constexpr const char* kRun = "run the model";

  // A value over the tensor's own memory.
  Owned<OrtValue> Bind(const Tensor& input) const {
    return runtime_->Make(kRun, api_.ReleaseValue, api_.CreateTensorWithDataAsOrtValue,
                          runtime_->memory.get(), input.data(), input.bytes().size(),
                          input.shape().data(), input.shape().size(),
                          static_cast<ONNXTensorElementDataType>(onnx::ElementType(input.dtype())));
  }

  // A tensor over the value's own memory.
  Tensor Adopt(Owned<OrtValue> value, DType dtype) const {
    const auto info = runtime_->Make(kRun, api_.ReleaseTensorTypeAndShapeInfo,
                                     api_.GetTensorTypeAndShape, value.get());
    size_t rank = 0;
    runtime_->Check(kRun, api_.GetDimensionsCount(info.get(), &rank));
    TensorType type = {dtype, Shape(rank)};
    runtime_->Check(kRun, api_.GetDimensions(info.get(), type.shape.data(), rank));
    if (type.shape.Count() == 0)
      return Tensor(std::move(type));  // The runtime gives it no address.

    void* data = nullptr;
    runtime_->Check(kRun, api_.GetTensorMutableData(value.get(), &data));
    struct Keeper {
      std::shared_ptr<const Runtime> runtime;
      Owned<OrtValue> value;
    };
    const auto keeper = std::make_shared<Keeper>(Keeper{runtime_, std::move(value)});
    return Tensor::Share(std::move(type), {keeper, static_cast<std::byte*>(data)});
  }

  std::shared_ptr<const Runtime> runtime_;
  const OrtApi& api_;
  Owned<OrtSession> session_;
  std::vector<std::string> feeds_;
  std::vector<std::string> fetches_;
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<DType> output_types_;
};

class OnnxRuntimeBackend final : public Backend {
 public:
  explicit OnnxRuntimeBackend(std::shared_ptr<const Session> session)
      : session_(std::move(session)) {}

  std::vector<Tensor> Run(std::span<const Tensor> inputs, Profiler* /*profiler*/) override {
    return session_->Run(inputs, std::exchange(shrink_, false));
  }
  std::unique_ptr<Backend> Clone() const override {
    return std::make_unique<OnnxRuntimeBackend>(session_);
  }
  // ONNX Runtime gives memory back only at the end of a run.
  void Shrink() override { shrink_ = true; }

 private:
  const std::shared_ptr<const Session> session_;
  bool shrink_ = false;
};

}  // namespace

std::unique_ptr<Backend> MakeOnnxRuntimeBackend(const Model& model,
                                                const OnnxRuntimeOptions& options) {
  return std::make_unique<OnnxRuntimeBackend>(std::make_shared<Session>(model, options));
}

}  // namespace oarlock::inference

#else

namespace oarlock::inference {

std::unique_ptr<Backend> MakeOnnxRuntimeBackend(const Model& /*model*/,
                                                const OnnxRuntimeOptions& /*options*/) {
  Fail(ErrorKind::kUnsupported,
       "this build of Oarlock has no ONNX Runtime back end, because onnxruntime_c_api.h was not "
       "found when it was built; docs/onnx.md says how to get it");
}

}  // namespace oarlock::inference

#endif
