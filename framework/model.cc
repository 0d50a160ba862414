#include "framework/model.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "framework/formats/program_desc.h"
#include "framework/formats/safetensors.h"
#include "framework/passes/clone.h"
#include "framework/passes/prune.h"
#include "framework/random_state.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

constexpr const char* kProgramTensor = "@program";

const char* Extension(ModelKind kind) {
  return kind == ModelKind::kCheckpoint ? ".oarckpt" : ".oarmodel";
}

fs::path Save(fs::path path, ModelKind kind, const Program& program, const Names& feeds,
              const Names& fetches, const Scope& scope) {
  Require(path.has_filename(), "cannot save to ", path, ": it needs a file name after the folder");
  if (path.extension() != Extension(kind)) path += Extension(kind);
  TensorFile file;
  Names missing;
  for (const auto& var : program.vars()) {
    if (!var->persistable) continue;
    Tensor value = scope.Find(var->name);
    if (!value && IsRandomState(var->name)) value = NewRandomState(var->name);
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

fs::path SaveCheckpoint(const fs::path& prefix, const Program& program, const Scope& scope) {
  Names feeds;
  for (const auto& var : program.vars()) {
    if (var->is_data) feeds.push_back(var->name);
  }
  const Names loss = program.loss().empty() ? Names() : Names{program.loss()};
  return Save(prefix, ModelKind::kCheckpoint, *Clone(program), feeds, loss, scope);
}

fs::path SaveInferenceModel(const fs::path& prefix, const Program& program, const Names& feeds,
                            const Names& fetches, const Scope& scope) {
  Require(!fetches.empty(), "save_inference_model: there is nothing to fetch");
  for (const auto& name : feeds) {
    Require(!program.GetVar(name).persistable, "save_inference_model: '", name,
            "' is persistable, so it cannot be a feed");
  }
  // Gradients that are fetched stay, as a model may well output one.
  const auto test = CloneForTest(program, Role::kBackward);
  const auto pruned = Prune(*test, {.fetches = fetches, .cuts = feeds, .keep_writes = false});
  for (const auto& var : pruned->vars()) {
    Require(!var->is_data || std::find(feeds.begin(), feeds.end(), var->name) != feeds.end(),
            "save_inference_model: the fetches need '", var->name,
            "', which is not among the feeds");
  }
  return Save(prefix, ModelKind::kInference, *pruned, feeds, fetches, scope);
}

fs::path FindModel(const fs::path& path, ModelKind preferred) {
  const ModelKind other =
      preferred == ModelKind::kCheckpoint ? ModelKind::kInference : ModelKind::kCheckpoint;
  std::error_code ignored;
  for (const char* extension : {Extension(preferred), "", Extension(other)}) {
    fs::path file = fs::path(path) += extension;
    if (fs::is_regular_file(file, ignored)) return file;
  }
  for (const ModelKind kind : {preferred, other}) {
    std::vector<fs::path> found;
    for (const auto& entry : fs::directory_iterator(path, ignored)) {
      if (entry.path().extension() == Extension(kind)) found.push_back(entry.path());
    }
    std::sort(found.begin(), found.end());
    Require(found.size() <= 1, path, " holds several models; name one of ", Join(found));
    if (!found.empty()) return found.front();
  }
  Fail(ErrorKind::kFileNotFound, "there is no model at ", path, ", with or without ",
       Extension(preferred));
}

Model LoadModel(const fs::path& path, ModelKind preferred) {
  const fs::path file = FindModel(path, preferred);
  TensorFile contents = ReadTensorFile(file);
  try {
    return Decode(std::move(contents));
  } catch (const nlohmann::json::exception&) {
    Fail(ErrorKind::kValue, "cannot load ", file, ": its lists of feeds and fetches are damaged");
  } catch (const Error& reason) {
    Fail(reason.kind(), "cannot load ", file, ": ", reason.what());
  }
}

void Restore(const Model& model, const Program& program, Scope& scope, Names names) {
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
  // All that takes memory comes first, so that a lack of it changes nothing.
  std::vector<std::pair<Scope::Entry*, Tensor>> changes;
  const auto lock = scope.Lock();
  for (const std::string& name : names)
    changes.emplace_back(&scope.EntryWhileLocked(name), model.values.at(name).Clone());
  for (auto& [entry, value] : changes) *entry = {std::move(value), entry->version + 1};
}

}  // namespace oarlock
