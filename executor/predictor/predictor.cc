#include "executor/predictor/predictor.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <utility>

#include "executor/predictor/backend.h"
#include "executor/predictor/native/backend.h"
#include "executor/predictor/onnxruntime/backend.h"
#include "executor/predictor/signature.h"
#include "framework/bools.h"
#include "framework/formats/content.h"
#include "framework/formats/find_file.h"
#include "operators/interchange/load.h"

namespace oarlock::inference {
namespace {

std::vector<std::string> NamesOf(const std::vector<TensorHandle>& handles) {
  std::vector<std::string> names;
  names.reserve(handles.size());
  for (const TensorHandle& handle : handles) names.push_back(handle.name());
  return names;
}

std::map<std::string, TensorType> DeclaredTypes(const std::vector<TensorHandle>& handles) {
  std::map<std::string, TensorType> types;
  for (const TensorHandle& handle : handles) types.emplace(handle.name(), handle.declared());
  return types;
}

std::string QuotedNames(const std::vector<TensorHandle>& handles) {
  if (handles.empty()) return "none";
  return Join(handles, [](const TensorHandle& handle) { return Str("'", handle.name(), "'"); });
}

TensorHandle HandleNamed(const std::vector<TensorHandle>& handles, std::string_view name,
                         const char* kind) {
  const auto found = std::ranges::find(handles, name, &TensorHandle::name);
  if (found == handles.end()) {
    Fail(ErrorKind::kValue, "the model has no ", kind, " '", name, "'; it has ",
         QuotedNames(handles));
  }
  return *found;
}

Model LoadForServing(const Config& config) {
  const auto for_inference = [](Model model, const auto& name) {
    Require(model.kind == ModelKind::kInference, name,
            " is a training checkpoint. A predictor needs what save_inference_model writes.");
    return model;
  };
  if (const std::optional<ModelBuffer>& buffer = config.model_buffer()) {
    return for_inference(LoadAnyModelFromMemory(buffer->program, buffer->params),
                         "the model in memory");
  }
  if (!config.prog_file().empty())
    return for_inference(LoadAnyModel(config.prog_file(), config.params_file()),
                         config.prog_file());
  Require(!config.params_file().empty(), "the config names no model");
  return for_inference(LoadAnyModel(config.params_file()), config.params_file());
}

// Nothing unless the config names an ONNX model, and no weights beside it.
std::optional<InputFile> OnnxFileOf(const Config& config) {
  std::optional<InputFile> file;
  const std::filesystem::path& params = config.params_file();
  const std::filesystem::path& path = config.prog_file().empty() ? params : config.prog_file();
  if (const std::optional<ModelBuffer>& buffer = config.model_buffer()) {
    if (buffer->params.empty()) file = InputFile::InMemory(buffer->program, "the model in memory");
  } else if (!path.empty() && (params.empty() || params == path)) {
    file = InputFile(FindFile(path, ModelKind::kInference, Formats::kAny));
  }
  if (file && KindOfFile(*file).content != Content::kOnnx) file.reset();
  return file;
}

OnnxRuntimeModel LoadForOnnxRuntime(const Config& config) {
  Require(!config.use_gpu(),
          "the ONNX Runtime back end runs on the CPU only; disable it or the GPU");
  const OnnxRuntimeOptions options = {config.onnxruntime_library(),
                                      config.cpu_math_library_num_threads(),
                                      config.ort_optimization_enabled()};
  const std::optional<InputFile> file = OnnxFileOf(config);
  return file ? LoadInOnnxRuntime(*file, config.model_buffer().value_or(ModelBuffer()).program,
                                  options)
              : LoadInOnnxRuntime(LoadForServing(config), options);
}

}  // namespace

Predictor::Predictor(std::shared_ptr<const Signature> signature, std::unique_ptr<Backend> backend)
    : signature_(std::move(signature)), backend_(std::move(backend)) {
  for (const auto& [name, type, has_any_rank] : signature_->inputs)
    inputs_.push_back(TensorHandle({name, type, true, mutex_, has_any_rank}));
  for (const auto& [name, type, has_any_rank] : signature_->outputs)
    outputs_.push_back(TensorHandle({name, type, false, mutex_, has_any_rank}));
}

Predictor::Predictor(const Model& model, std::unique_ptr<Backend> backend)
    : Predictor(std::make_shared<Signature>(SignatureOf(model)), std::move(backend)) {}

Predictor::~Predictor() = default;

const ModelMetadata& Predictor::GetModelMeta() const { return signature_->metadata; }

std::vector<std::string> Predictor::GetInputNames() const { return NamesOf(inputs_); }
std::vector<std::string> Predictor::GetOutputNames() const { return NamesOf(outputs_); }
std::map<std::string, TensorType> Predictor::GetInputTypes() const {
  return DeclaredTypes(inputs_);
}
std::map<std::string, TensorType> Predictor::GetOutputTypes() const {
  return DeclaredTypes(outputs_);
}

TensorHandle Predictor::GetInputHandle(std::string_view name) const {
  return HandleNamed(inputs_, name, "input");
}

TensorHandle Predictor::GetOutputHandle(std::string_view name) const {
  const auto omitted = signature_->omitted_outputs.find(name);
  if (omitted != signature_->omitted_outputs.end()) Fail(ErrorKind::kUnsupported, omitted->second);
  return HandleNamed(outputs_, name, "output");
}

void Predictor::ForgetOutputs() {
  for (const TensorHandle& output : outputs_) output.port_->value = {};
}

std::vector<Tensor> Predictor::RunWhileLocked(std::span<const Tensor> inputs, Profiler* profiler) {
  std::vector<Tensor> plain(inputs.size());
  std::ranges::transform(inputs, plain.begin(), WithPlainBools);
  std::vector<Tensor> results = backend_->Run(plain, profiler);
  for (size_t i = 0; i < outputs_.size(); ++i) outputs_[i].port_->value = results.at(i);
  return results;
}

void Predictor::Run(Profiler* profiler) {
  const std::scoped_lock lock(*mutex_);
  ForgetOutputs();
  std::vector<Tensor> inputs;
  inputs.reserve(inputs_.size());
  for (const TensorHandle& input : inputs_) inputs.push_back(input.ValueWhileLocked());
  RunWhileLocked(inputs, profiler);
}

std::vector<Tensor> Predictor::Run(std::span<const Tensor> inputs, Profiler* profiler) {
  const std::scoped_lock lock(*mutex_);
  ForgetOutputs();
  if (inputs.size() != inputs_.size()) {
    Fail(ErrorKind::kValue, "the model's inputs are ", QuotedNames(inputs_),
         ", but the run was given ", inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) inputs_[i].CheckElements(inputs[i]);
  return RunWhileLocked(inputs, profiler);
}

std::unique_ptr<Predictor> Predictor::Clone() const {
  return std::unique_ptr<Predictor>(new Predictor(signature_, backend_->Clone()));
}

void Predictor::TryShrinkMemory() {
  const std::scoped_lock lock(*mutex_);
  backend_->Shrink();
  for (const TensorHandle& input : inputs_) {
    auto& port = *input.port_;
    if (port.buffer.data() != port.value.data()) port.buffer = {};
  }
}

std::unique_ptr<Predictor> CreatePredictor(const Config& config) {
  if (config.use_onnxruntime()) {
    auto [signature, backend] = LoadForOnnxRuntime(config);
    return std::unique_ptr<Predictor>(
        new Predictor(std::make_shared<Signature>(std::move(signature)), std::move(backend)));
  }
  Model model = LoadForServing(config);
  const int threads = config.cpu_math_library_num_threads();
  // The predictor notes the names and types first, since the back end then takes the model over.
  auto predictor = std::make_unique<Predictor>(model, nullptr);
  predictor->backend_ =
      MakeNativeBackend(std::move(model), {threads, config.ir_optim(), config.place()});
  return predictor;
}

PredictorPool::PredictorPool(const Config& config, int64_t size) {
  Require(size >= 1, "a pool needs at least one predictor, not ", size);
  predictors_.push_back(CreatePredictor(config));
  while (this->size() < size) predictors_.push_back(predictors_.front()->Clone());
}

Predictor& PredictorPool::Retrieve(int64_t index) const {
  if (index < 0 || index >= size()) {
    Fail(ErrorKind::kIndex, "the pool has ", size(), " predictors, so none has the index ", index);
  }
  return *predictors_[index];
}

}  // namespace oarlock::inference
