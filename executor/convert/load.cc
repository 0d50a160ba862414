#include "executor/convert/load.h"

#include <algorithm>
#include <utility>

#include "executor/convert/content.h"
#include "executor/convert/onnx/import/import.h"
#include "executor/convert/paddle/import.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool IsProgram(Content content) {
  return content == Content::kPaddleProgram || content == Content::kPaddleJson;
}
bool HasOurName(const fs::path& file) {
  return file.extension() == ".oarmodel" || file.extension() == ".oarckpt";
}

std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    if (IsFile(entry.path()) && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

// Paddle's program beside this prefix, or an empty path. Paddle 3 also prefers the JSON.
fs::path ProgramWithPrefix(const fs::path& prefix) {
  fs::path json = fs::path(prefix) += ".json";
  const fs::path proto = fs::path(prefix) += ".pdmodel";
  if (IsFile(json) && (!IsFile(proto) || IsProgram(KindOfFile(json).content))) return json;
  return IsFile(proto) ? proto : fs::path();
}

// A file with a program's name counts even if it holds something else, so that the error says what.
fs::path ProgramInFolder(const fs::path& folder) {
  std::vector<fs::path> programs;
  std::vector<fs::path> suspects;
  for (const fs::path& file : FilesIn(folder)) {
    const FileKind kind = KindOfFile(file);
    const fs::path twin = ProgramWithPrefix(fs::path(file).replace_extension());
    if (IsProgram(kind.content)) {
      if (file.extension() != ".pdmodel" || twin == file) programs.push_back(file);
    } else if (file.extension() == ".pdmodel" || file.filename() == "__model__" ||
               (twin == file && IsFile(fs::path(file).replace_extension(".pdiparams")))) {
      suspects.insert(suspects.begin(), file);
    } else if (kind.what.find("archive") != std::string::npos) {
      suspects.push_back(file);
    }
  }
  Require(programs.size() <= 1, folder, " holds several models; name one of ", Join(programs));
  return !programs.empty() ? programs.front() : !suspects.empty() ? suspects.front() : fs::path();
}

fs::path OnnxInFolder(const fs::path& folder) {
  std::vector<fs::path> files = FilesIn(folder);
  std::erase_if(files, [](const fs::path& file) { return file.extension() != ".onnx"; });
  Require(files.size() <= 1, folder, " holds several models; name one of ", Join(files));
  return files.empty() ? fs::path() : files.front();
}

// The file that the path means, or an empty path if that is for LoadModel to find or to miss.
// ONNX comes last, since it is often an export of what lies beside it.
fs::path MainFile(const fs::path& path) {
  if (HasOurName(path) || IsFile(fs::path(path) += ".oarmodel")) return {};
  if (IsFile(path)) return path;
  if (fs::path program = ProgramWithPrefix(path); !program.empty()) return program;
  if (const fs::path weights = fs::path(path) += ".pdiparams"; IsFile(weights)) return weights;
  if (IsFile(fs::path(path) += ".oarckpt") || std::ranges::any_of(FilesIn(path), HasOurName))
    return {};
  if (path.empty()) return {};
  if (fs::path program = ProgramInFolder(path); !program.empty()) return program;
  const fs::path onnx = fs::path(path) += ".onnx";
  return IsFile(onnx) ? onnx : OnnxInFolder(path);
}

fs::path ProgramOfWeights(const fs::path& weights) {
  fs::path program = ProgramWithPrefix(fs::path(weights).replace_extension());
  if (program.empty()) program = ProgramInFolder(weights.parent_path());
  if (program.empty() || program == weights) {
    Fail(ErrorKind::kFileNotFound, weights,
         " holds only weights, and the program file that goes with it, a .pdmodel or a .json, is "
         "missing");
  }
  return program;
}

void AddOwnSteps(const Block& block, Outline& outline) {
  const auto names = [](const std::vector<Var*>& vars) {
    std::vector<std::string> all;
    all.reserve(vars.size());
    for (const Var* var : vars) all.push_back(var->name);
    return all;
  };
  for (const auto& op : block.ops)
    outline.steps.push_back(
        {op->def->name, names(op->Reads()), names(op->outputs), true, block.parent != nullptr});
}

Outline OutlineOurs(const Model& model) {
  Outline outline{model.kind == ModelKind::kInference ? "Oarlock's inference model"
                                                      : "Oarlock's checkpoint"};
  const auto port = [&](const std::string& name) {
    return Outline::Port{name, Str(TensorType(model.program->GetVar(name))), name};
  };
  for (const std::string& name : model.feeds) outline.inputs.push_back(port(name));
  for (const std::string& name : model.fetches) outline.outputs.push_back(port(name));
  for (const auto& block : model.program->blocks()) AddOwnSteps(*block, outline);
  return outline;
}

}  // namespace

fs::path FindAnyModel(const fs::path& path) {
  const fs::path file = MainFile(path);
  return file.empty() ? FindModel(path, ModelKind::kInference) : file;
}

Model LoadAnyModel(const fs::path& path, const fs::path& given_weights, Outline* outline) {
  fs::path file = MainFile(path);
  const Content content = file.empty() ? Content::kOurs : KindOfFile(file).content;
  if (content == Content::kOurs) {
    Model model = LoadModel(file.empty() ? path : file, ModelKind::kInference);
    Require(given_weights.empty() || given_weights == path, path,
            " is a model of Oarlock's, which is one file; it takes no weights file");
    if (outline != nullptr) *outline = OutlineOurs(model);
    return model;
  }
  if (content == Content::kOnnx) {
    Require(given_weights.empty() || given_weights == path, file,
            " is an ONNX model, which finds its own weights; it takes no weights file");
    return onnx::Import(file, outline);
  }
  fs::path weights = given_weights;
  if (const fs::path twin = fs::path(file).replace_extension(".pdmodel");
      file.extension() == ".pdiparams" && IsProgram(content) && IsFile(twin) &&
      KindOfFile(twin).content == Content::kPaddleWeights && weights != twin) {
    Fail(ErrorKind::kValue, "the two files are swapped: ", twin, " holds the weights and ", file,
         " the program");
  }
  if (content == Content::kPaddleWeights) {
    const fs::path partner = weights.empty() ? ProgramOfWeights(file) : weights;
    Require(!(partner == weights || file.extension() == ".pdmodel") || !IsFile(partner) ||
                !IsProgram(KindOfFile(partner).content),
            "the two files are swapped: ", file, " holds the weights and ", partner,
            " the program; the program comes first");
    Require(weights.empty(), "cannot load ", file, ": it holds weights, not a program");
    weights = std::exchange(file, partner);
  }
  const FileKind kind = KindOfFile(file);
  Require(kind.content != Content::kOther, "cannot load ", file, ": it is ", kind.what);
  Require(IsProgram(kind.content), "cannot load ", file, ": it holds weights, not a program");
  return paddle::Import(file, kind.content == Content::kPaddleJson, weights, outline);
}

}  // namespace oarlock
