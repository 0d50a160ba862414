#include "framework/model.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "framework/formats/find_file.h"
#include "framework/formats/program_desc.h"
#include "framework/formats/safetensors.h"
#include "framework/passes/clone.h"
#include "framework/passes/prune.h"
#include "framework/platform/fork.h"
#include "framework/random_state.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr const char* kProgramTensor = "@program";
constexpr const char* kMetadataKey = "model_metadata";

fs::path Save(fs::path path, ModelKind kind, const Program& program, const Names& feeds,
              const Names& fetches, const Scope& scope, const ModelMetadata& metadata = {}) {
  Require(path.has_filename(), "cannot save to ", path, ": it needs a file name after the folder");
  if (path.extension() != OurExtension(kind)) path += OurExtension(kind);
  TensorFile file;
  Names missing;
  Uses uses;
  for (const auto& var : program.vars()) {
    if (var->persistable) uses.all.push_back(var->name);
  }
  std::ranges::sort(uses.all);
  // The claim is held until the file is written, since copying the values would double the memory.
  const Claim claim(scope, uses);
  for (const auto& var : program.vars()) {
    if (!var->persistable) continue;
    Tensor value = scope.Peek(var->name);
    if (!value && IsRandomState(var->name)) {
      const auto lock = LockTables();
      value = NewRandomState(var->name, StreamWhileLocked(scope));
    }
    if (!value) missing.push_back(var->name);
    Require(!value || value.type() == *var, "cannot save: '", var->name, "' is ", TensorType(*var),
            " in the program but ", value.type(), " in the scope");
    file.tensors[var->name] = value;
  }
  if (!missing.empty()) {
    Fail(ErrorKind::kState, "cannot save: these variables have no value: ", Join(missing),
         ". Run the startup program first.");
  }
  Require(!file.tensors.contains(kProgramTensor), "the name '", kProgramTensor, "' is reserved");
  std::string desc = SerializeProgram(program);
  file.tensors[kProgramTensor] = Tensor::Borrow({DType::kUInt8, {std::ssize(desc)}}, desc.data());
  try {
    file.metadata = {{"format", "oarlock"},
                     {"version", std::to_string(kFormatVersion)},
                     {"kind", kind == ModelKind::kCheckpoint ? "checkpoint" : "inference"},
                     {"feeds", nlohmann::json(feeds).dump()},
                     {"fetches", nlohmann::json(fetches).dump()}};
    if (metadata != ModelMetadata()) file.metadata[kMetadataKey] = SerializeMetadata(metadata);
    WriteTensorFile(path, file);
  } catch (const nlohmann::json::type_error&) {
    Fail(ErrorKind::kValue,
         "cannot save: the name of a persistable, a feed or a fetch is not UTF-8");
  }
  return path;
}

Model Decode(TensorFile file) {
  Require(file.metadata["format"] == "oarlock" && file.tensors.contains(kProgramTensor),
          "it was not written by Oarlock");
  Require(file.metadata["version"] == std::to_string(kFormatVersion), "it has format version ",
          file.metadata["version"], ", and this release reads up to ", kFormatVersion);
  const auto desc = file.tensors.extract(kProgramTensor);
  Model model{file.metadata["kind"] == "inference" ? ModelKind::kInference : ModelKind::kCheckpoint,
              ParseProgram({reinterpret_cast<const char*>(desc.mapped().data()),
                            desc.mapped().bytes().size()}),
              nlohmann::json::parse(file.metadata["feeds"]).get<Names>(),
              nlohmann::json::parse(file.metadata["fetches"]).get<Names>(),
              std::move(file.tensors)};
  if (file.metadata.contains(kMetadataKey))
    model.metadata = ParseMetadata(file.metadata[kMetadataKey]);
  for (const auto& name : model.feeds) {
    Require(model.program->GetVar(name).is_data, "the feed '", name, "' is not data");
  }
  for (const auto& name : model.fetches) model.program->GetVar(name);
  if (model.kind == ModelKind::kCheckpoint && !model.fetches.empty()) {
    model.program->set_loss(model.fetches.front());
  }
  return model;
}

}  // namespace

void RequireOtherFile(const Model& model, const fs::path& target) {
  std::error_code ignored;
  for (const fs::path& file : model.files) {
    // The target is normalized first: ".." may lead through missing folders that the save would
    // create.
    Require(!fs::equivalent(file, fs::weakly_canonical(target, ignored), ignored), target,
            " is the model itself, or a part of it; give another target");
  }
}

std::unique_ptr<Program> CutForInference(const Program& program, const Names& feeds,
                                         const Names& fetches) {
  // Gradients that are fetched stay, as a model may well output one.
  auto cut = Prune(*CloneForTest(program, Role::kBackward),
                   {.fetches = fetches, .cuts = feeds, .keep_writes = false});
  for (const auto& block : cut->blocks()) {
    for (const auto& op : block->ops) op->source.resize(SourcePlace(op->source).size());
  }
  return cut;
}

fs::path SaveCheckpoint(const fs::path& prefix, const Program& program, const Scope& scope) {
  Names feeds;
  for (const auto& var : program.vars()) {
    if (var->is_data) feeds.push_back(var->name);
  }
  const Names loss = program.loss().empty() ? Names() : Names{program.loss()};
  return Save(prefix, ModelKind::kCheckpoint, *Clone(program), feeds, loss, scope);
}

fs::path SaveInferenceModel(const fs::path& prefix, const Program& program, const Names& feeds,
                            const Names& fetches, const Scope& scope,
                            const ModelMetadata& metadata) {
  Require(!fetches.empty(), "save_inference_model: there is nothing to fetch");
  for (const auto& name : feeds) {
    Require(!program.GetVar(name).persistable, "save_inference_model: '", name,
            "' is persistable, so it cannot be a feed");
  }
  const auto pruned = CutForInference(program, feeds, fetches);
  for (const auto& var : pruned->vars()) {
    Require(!var->is_data || std::find(feeds.begin(), feeds.end(), var->name) != feeds.end(),
            "save_inference_model: the fetches need '", var->name,
            "', which is not among the feeds");
  }
  return Save(prefix, ModelKind::kInference, *pruned, feeds, fetches, scope, metadata);
}

fs::path FindModel(const fs::path& path, ModelKind preferred) {
  return FindFile(path, preferred, Formats::kOurs);
}

Model LoadModel(const fs::path& path, ModelKind preferred) {
  return ReadModel(InputFile(FindModel(path, preferred)));
}

Model ReadModel(InputFile file) {
  TensorFile contents = ReadTensorFile(file);
  try {
    Model model = Decode(std::move(contents));
    if (!file.path().empty()) model.files = {file.path()};
    return model;
  } catch (const nlohmann::json::exception&) {
    Fail(ErrorKind::kValue, "cannot load ", file.name(),
         ": its lists of feeds and fetches are damaged");
  } catch (const Error& reason) {
    Fail(reason.kind(), "cannot load ", file.name(), ": ", reason.what());
  }
}

NamedTensors ValuesFor(const Model& model, const Program& program, Names names) {
  if (names.empty()) {
    for (const auto& var : program.vars()) {
      if (var->persistable) names.push_back(var->name);
    }
  }
  std::erase_if(names, [&](const std::string& name) {
    return IsRandomState(name) && !model.values.contains(name);
  });
  Names missing;
  for (const std::string& name : names) {
    const Var& var = program.GetVar(name);
    const auto found = model.values.find(name);
    if (found == model.values.end()) {
      missing.push_back(name);
      continue;
    }
    Require(found->second.type() == var, "cannot load: '", name, "' is ", TensorType(var),
            " in the program but ", found->second.type(), " in the file");
  }
  Require(missing.empty(), "cannot load: the file has no value for ", Join(missing));
  NamedTensors values;
  for (const std::string& name : names) values[name] = model.values.at(name);
  return values;
}

void Restore(const Model& model, const Program& program, Scope& scope, Names names) {
  NamedTensors values = ValuesFor(model, program, std::move(names));
  for (auto& [name, value] : values) value = value.Clone();
  scope.SetAll(std::move(values));
}

}  // namespace oarlock
