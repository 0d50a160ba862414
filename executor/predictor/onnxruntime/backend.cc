#include "executor/predictor/onnxruntime/backend.h"

#ifdef OARLOCK_ONNXRUNTIME

#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "framework/float_conversion.h"
#include "framework/log.h"
#include "framework/program/printable.h"
#include "operators/interchange/onnx/element_type.h"
#include "operators/interchange/onnx/export/export.h"
#include "operators/interchange/onnx/import/handover.h"
#include "operators/interchange/onnx/import/import.h"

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
         ". Install it, as with `pip install 'onnxruntime>=1.19'`, since older wheels hold no "
         "library, or give the path of its library");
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

std::optional<DType> OwnType(int element_type) {
  const auto* found = std::ranges::find(kDTypes, element_type, onnx::ElementType);
  return found != kDTypes.end() ? std::optional(*found) : std::nullopt;
}

// An input or an output of a session.
struct Binding {
  std::string name;
  DType own;     // The type that ONNX Runtime has for it.
  DType served;  // The type of its handle.
};

// A loaded model. Any number of threads may run it at once.
class Session {
 public:
  // It reads `file`, or if that is empty, `contents`.
  Session(std::shared_ptr<const Runtime> runtime, const OnnxRuntimeOptions& options,
          const std::string& what, const std::filesystem::path& file, std::string_view contents)
      : runtime_(std::move(runtime)), api_(runtime_->api), session_(nullptr, api_.ReleaseSession) {
    const std::string loading = "load " + what;
    const char* const task = loading.c_str();
    const auto settings =
        runtime_->Make(task, api_.ReleaseSessionOptions, api_.CreateSessionOptions);
    runtime_->Check(task, api_.SetIntraOpNumThreads(settings.get(), options.threads));
    runtime_->Check(task,
                    api_.SetSessionGraphOptimizationLevel(
                        settings.get(), options.optimize ? ORT_ENABLE_ALL : ORT_ENABLE_BASIC));
    // A file's name or first bytes could select ONNX Runtime's own format, which we have not read.
    runtime_->Check(
        task, api_.AddSessionConfigEntry(settings.get(), "session.load_model_format", "ONNX"));
    const OrtEnv* const env = runtime_->env.get();
    session_ = file.empty() ? runtime_->Make(task, api_.ReleaseSession, api_.CreateSessionFromArray,
                                             env, contents.data(), contents.size(), settings.get())
                            : runtime_->Make(task, api_.ReleaseSession, api_.CreateSession, env,
                                             file.c_str(), settings.get());
  }

  // These are set once, before the first run.
  std::vector<Binding> feeds;
  std::vector<Binding> fetches;

  // The types that ONNX Runtime has inferred for those outputs that a tensor of ours can hold. An
  // unknown rank reads as 0.
  std::map<std::string, TensorType> OutputTypes() const {
    constexpr const char* kTask = "describe the model";
    size_t count = 0;
    OrtAllocator* allocator = nullptr;
    runtime_->Check(kTask, api_.SessionGetOutputCount(session_.get(), &count));
    runtime_->Check(kTask, api_.GetAllocatorWithDefaultOptions(&allocator));
    const auto release = [&](char* text) { allocator->Free(allocator, text); };
    std::map<std::string, TensorType> types;
    for (size_t i = 0; i < count; ++i) {
      char* name = nullptr;
      runtime_->Check(kTask, api_.SessionGetOutputName(session_.get(), i, allocator, &name));
      const std::unique_ptr<char, decltype(release)> owned(name, release);
      const auto info = runtime_->Make(kTask, api_.ReleaseTypeInfo, api_.SessionGetOutputTypeInfo,
                                       session_.get(), i);
      ONNXType kind = ONNX_TYPE_UNKNOWN;
      runtime_->Check(kTask, api_.GetOnnxTypeFromTypeInfo(info.get(), &kind));
      if (kind != ONNX_TYPE_TENSOR) continue;
      const OrtTensorTypeAndShapeInfo* tensor = nullptr;
      runtime_->Check(kTask, api_.CastTypeInfoToTensorInfo(info.get(), &tensor));
      if (const std::optional<TensorType> type = TypeOf(kTask, tensor)) types[name] = *type;
    }
    return types;
  }

  // With `shrink`, the runtime's arena frees what it does not use once the run is over.
  std::vector<Tensor> Run(std::span<const Tensor> inputs, bool shrink) const {
    Require(inputs.size() == feeds.size(), "the model takes ", feeds.size(), " inputs, not ",
            inputs.size());
    std::vector<Tensor> read;
    std::vector<Owned<OrtValue>> bound;
    std::vector<const OrtValue*> given(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      read.push_back(ConvertFloats(inputs[i], feeds[i].own));
      given[i] = bound.emplace_back(Bind(read.back())).get();
    }

    Owned<OrtRunOptions> settings(nullptr, api_.ReleaseRunOptions);
    if (shrink) {
      settings = runtime_->Make(kRun, api_.ReleaseRunOptions, api_.CreateRunOptions);
      runtime_->Check(kRun, api_.AddRunConfigEntry(
                                settings.get(), "memory.enable_memory_arena_shrinkage", "cpu:0"));
    }

    std::vector<OrtValue*> results(fetches.size());
    std::vector<Owned<OrtValue>> owned;
    owned.reserve(results.size());
    runtime_->Check(
        kRun, api_.Run(session_.get(), settings.get(), NamesOf(feeds).data(), given.data(),
                       given.size(), NamesOf(fetches).data(), results.size(), results.data()));
    for (OrtValue* result : results) owned.emplace_back(result, api_.ReleaseValue);
    std::vector<Tensor> outputs;
    outputs.reserve(owned.size());
    for (size_t i = 0; i < owned.size(); ++i) {
      const Tensor output = ConvertFloats(Adopt(std::move(owned[i])), fetches[i].served);
      // An output that is also an input comes back in the input's memory.
      const bool is_input = std::ranges::count(read, output.data(), &Tensor::data) > 0;
      outputs.push_back(is_input ? output.Clone() : output);
    }
    return outputs;
  }

 private:
  static constexpr const char* kRun = "run the model";

  static std::vector<const char*> NamesOf(const std::vector<Binding>& bindings) {
    std::vector<const char*> names(bindings.size());
    std::ranges::transform(bindings, names.begin(),
                           [](const Binding& x) { return x.name.c_str(); });
    return names;
  }

  std::optional<TensorType> TypeOf(const char* task, const OrtTensorTypeAndShapeInfo* info) const {
    ONNXTensorElementDataType element_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
    size_t rank = 0;
    runtime_->Check(task, api_.GetTensorElementType(info, &element_type));
    runtime_->Check(task, api_.GetDimensionsCount(info, &rank));
    Shape shape(rank);
    runtime_->Check(task, api_.GetDimensions(info, shape.data(), rank));
    const std::optional<DType> dtype = OwnType(element_type);
    return dtype ? std::optional(TensorType{*dtype, shape}) : std::nullopt;
  }

  // A value over the tensor's own memory.
  Owned<OrtValue> Bind(const Tensor& input) const {
    return runtime_->Make(kRun, api_.ReleaseValue, api_.CreateTensorWithDataAsOrtValue,
                          runtime_->memory.get(), input.data(), input.bytes().size(),
                          input.shape().data(), input.shape().size(),
                          static_cast<ONNXTensorElementDataType>(onnx::ElementType(input.dtype())));
  }

  // A tensor over the value's own memory.
  Tensor Adopt(Owned<OrtValue> value) const {
    const auto info = runtime_->Make(kRun, api_.ReleaseTensorTypeAndShapeInfo,
                                     api_.GetTensorTypeAndShape, value.get());
    const std::optional<TensorType> type = TypeOf(kRun, info.get());
    if (!type) Fail(ErrorKind::kType, "an output has another type than the model declares");
    if (type->shape.Count() == 0) return Tensor(*type);  // The runtime gives it no address.

    void* data = nullptr;
    runtime_->Check(kRun, api_.GetTensorMutableData(value.get(), &data));
    struct Keeper {
      std::shared_ptr<const Runtime> runtime;
      Owned<OrtValue> value;
    };
    const auto keeper = std::make_shared<Keeper>(Keeper{runtime_, std::move(value)});
    return Tensor::Share(*type, {keeper, static_cast<std::byte*>(data)});
  }

  std::shared_ptr<const Runtime> runtime_;
  const OrtApi& api_;
  Owned<OrtSession> session_;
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

OnnxRuntimeModel LoadConverted(std::shared_ptr<const Runtime> runtime, const Model& model,
                               const OnnxRuntimeOptions& options) {
  const onnx::Exported exported = onnx::Export(model);
  const auto session = std::make_shared<Session>(std::move(runtime), options, "the converted model",
                                                 std::filesystem::path(), exported.bytes);
  Signature signature = SignatureOf(model);
  for (const Signature::Port& port : signature.inputs)
    session->feeds.push_back({port.name, port.type.dtype, port.type.dtype});
  for (size_t i = 0; i < exported.outputs.size(); ++i) {
    const DType dtype = signature.outputs[i].type.dtype;
    session->fetches.push_back({exported.outputs[i], dtype, dtype});
  }
  return {std::move(signature), std::make_unique<OnnxRuntimeBackend>(session)};
}

// The handles have the types that they have on the native back end, so 16-bit floats are float32.
void AddPort(const onnx::Handover::Port& port, DType own, const std::optional<Shape>& shape,
             std::vector<Signature::Port>& ports, std::vector<Binding>& bindings) {
  const DType served = IsFloat(own) ? ArithmeticType(own) : own;
  ports.push_back({port.name, {served, shape.value_or(Shape{kUnknownSize})}, !shape});
  bindings.push_back({port.value, own, served});
}

// Gives the session its feeds and fetches.
Signature BindPorts(const onnx::Handover& handover, const std::string& file, Session& session) {
  const auto no_handle = [&](const char* kind, const onnx::Handover::Port& port) {
    return Str("the ", kind, " '", port.name, "' of ", file, " is ", port.type,
               ", and a handle holds only a tensor of ", Join(kDTypes));
  };
  Signature signature;
  signature.metadata = handover.metadata;
  for (const onnx::Handover::Port& port : handover.inputs) {
    const std::optional<DType> dtype = OwnType(port.element_type);
    if (!dtype) Fail(ErrorKind::kUnsupported, no_handle("input", port));
    AddPort(port, *dtype, port.shape, signature.inputs, session.feeds);
  }
  const std::map<std::string, TensorType> types = session.OutputTypes();
  for (const onnx::Handover::Port& port : handover.outputs) {
    const auto found = types.find(port.value);
    if (found == types.end()) {
      signature.omitted_outputs[port.name] = no_handle("output", port);
      continue;
    }
    const auto& [dtype, shape] = found->second;
    const bool has_rank = !shape.empty() || port.shape;
    AddPort(port, dtype, has_rank ? std::optional(shape) : std::nullopt, signature.outputs,
            session.fetches);
  }
  for (const auto& [name, reason] : signature.omitted_outputs) {
    if (signature.outputs.empty()) Fail(ErrorKind::kUnsupported, reason);
    LogLine(LogLevel::kWarning, Printable(reason), "; the predictor leaves it out");
  }
  return signature;
}

}  // namespace

OnnxRuntimeModel LoadInOnnxRuntime(const Model& model, const OnnxRuntimeOptions& options) {
  return LoadConverted(std::make_shared<Runtime>(options.library), model, options);
}

OnnxRuntimeModel LoadInOnnxRuntime(const InputFile& file, std::string_view contents,
                                   const OnnxRuntimeOptions& options) {
  const onnx::Handover handover = onnx::PrepareHandover(file);
  const auto runtime = std::make_shared<Runtime>(options.library);
  std::shared_ptr<Session> session;
  try {
    session =
        handover.appendix.empty()
            ? std::make_shared<Session>(runtime, options, file.name(), file.path(), contents)
            : std::make_shared<Session>(runtime, options, file.name(), std::filesystem::path(),
                                        file.ReadText(0, file.size()) + handover.appendix);
  } catch (const Error& refusal) {
    try {
      OnnxRuntimeModel converted = LoadConverted(runtime, onnx::Import(file, nullptr), options);
      LogLine(LogLevel::kInfo, Printable(refusal.what()), "; it runs a converted model instead");
      return converted;
    } catch (const Error&) {
      Fail(refusal.kind(), refusal.what());
    }
  }
  Signature signature = BindPorts(handover, file.name(), *session);
  return {std::move(signature), std::make_unique<OnnxRuntimeBackend>(session)};
}

}  // namespace oarlock::inference

#else

namespace oarlock::inference {
namespace {

[[noreturn]] void FailWithoutHeader() {
  Fail(ErrorKind::kUnsupported,
       "this build of Oarlock has no ONNX Runtime back end, because onnxruntime_c_api.h was not "
       "found when it was built; docs/onnx.md says how to get it");
}

}  // namespace

OnnxRuntimeModel LoadInOnnxRuntime(const Model& /*model*/, const OnnxRuntimeOptions& /*options*/) {
  FailWithoutHeader();
}

OnnxRuntimeModel LoadInOnnxRuntime(const InputFile& /*file*/, std::string_view /*contents*/,
                                   const OnnxRuntimeOptions& /*options*/) {
  FailWithoutHeader();
}

}  // namespace oarlock::inference

#endif
