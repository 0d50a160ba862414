#include "operators/interchange/load.h"

#include <utility>

#include "framework/formats/content.h"
#include "framework/formats/find_file.h"
#include "operators/interchange/onnx/import/import.h"
#include "operators/interchange/paddle/import.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

bool IsFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

void AddOwnSteps(const Block& block, Outline& outline) {
  const auto names = [](const std::vector<Var*>& vars) {
    std::vector<std::string> all;
    all.reserve(vars.size());
    for (const Var* var : vars) all.push_back(var->name);
    return all;
  };
  for (const auto& op : block.ops)
    outline.nodes.push_back(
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

Model LoadAnyModel(const fs::path& path, const fs::path& given_weights, Outline* outline) {
  fs::path file = FindFile(path, ModelKind::kInference, Formats::kAny);
  if (IsOurFile(file)) {
    Model model = LoadModel(file, ModelKind::kInference);
    Require(given_weights.empty() || given_weights == path, path,
            " is a model of Oarlock's, which is one file; it takes no weights file");
    if (outline != nullptr) *outline = OutlineOurs(model);
    return model;
  }
  const Content content = KindOfFile(file).content;
  if (content == Content::kOnnx) {
    Require(given_weights.empty() || given_weights == path, file,
            " is an ONNX model, which finds its own weights; it takes no weights file");
    return onnx::Import(InputFile(file), outline);
  }
  fs::path weights = given_weights;
  if (const fs::path twin = fs::path(file).replace_extension(".pdmodel");
      file.extension() == ".pdiparams" && IsPaddleProgram(content) && IsFile(twin) &&
      KindOfFile(twin).content == Content::kPaddleWeights && weights != twin) {
    Fail(ErrorKind::kValue, "the two files are swapped: ", twin, " holds the weights and ", file,
         " the program");
  }
  if (content == Content::kPaddleWeights) {
    const fs::path partner = weights.empty() ? FindProgramOfWeights(file) : weights;
    Require(!(partner == weights || file.extension() == ".pdmodel") || !IsFile(partner) ||
                !IsPaddleProgram(KindOfFile(partner).content),
            "the two files are swapped: ", file, " holds the weights and ", partner,
            " the program; the program comes first");
    Require(weights.empty(), "cannot load ", file, ": it holds weights, not a program");
    weights = std::exchange(file, partner);
  }
  const FileKind kind = KindOfFile(file);
  Require(kind.content != Content::kPaddleWeights, "cannot load ", file,
          ": it holds weights, not a program");
  Require(IsPaddleProgram(kind.content), "cannot load ", file, ": it is ", kind.what);
  return paddle::Import(InputFile(file), kind.content == Content::kPaddleJson, weights, outline);
}

Model LoadAnyModelFromMemory(std::string_view program, std::string_view weights) {
  InputFile file = InputFile::InMemory(program, "the model in memory");
  InputFile weights_file = InputFile::InMemory(weights, "the weights in memory");
  const FileKind kind = KindOfFile(file);
  if (IsPaddleProgram(kind.content)) {
    return paddle::Import(file, kind.content == Content::kPaddleJson, std::move(weights_file),
                          nullptr);
  }
  if (kind.content == Content::kPaddleWeights) {
    Require(!IsPaddleProgram(KindOfFile(weights_file).content),
            "the two buffers are swapped: the program comes first, and then the weights");
    Fail(ErrorKind::kValue, "cannot load ", file.name(), ": it holds weights, not a program");
  }
  Require(kind.content == Content::kOurs || kind.content == Content::kOnnx, "cannot load ",
          file.name(), ": it is ", kind.what);
  Require(weights.empty(), file.name(), " is ", kind.what,
          ", which holds its own weights; it takes no buffer of weights");
  return kind.content == Content::kOurs ? ReadModel(std::move(file)) : onnx::Import(file, nullptr);
}

}  // namespace oarlock
