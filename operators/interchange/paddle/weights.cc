#include "operators/interchange/paddle/weights.h"

#include <algorithm>
#include <span>
#include <utility>

#include "framework/formats/content.h"
#include "framework/formats/own_files.h"
#include "framework/formats/paddle_tensors.h"

namespace oarlock::paddle {
namespace {

namespace fs = std::filesystem;

bool Exists(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool IsFolder(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// A file of all weights, or the folder that has a file for each.
fs::path FindWeights(const SourceProgram& program, const fs::path& program_file) {
  fs::path folder = program_file.has_parent_path() ? program_file.parent_path() : ".";
  fs::path usual = program_file.filename() == "__model__"
                       ? folder / "__params__"
                       : fs::path(program_file).replace_extension(".pdiparams");
  if (Exists(usual)) {
    Require(!OwnFile(folder, usual.filename(), program_file).empty(), "the weights file ", usual,
            " is no file in the model's folder; to follow a link out of it, give both files to "
            "inference.Config");
    return usual;
  }
  const auto has_file = [&](const Port& weight) {
    return Exists(OwnFile(folder, weight.name, program_file));
  };
  if (std::ranges::any_of(program.weights, has_file)) return folder;
  // Accepts a weights file of another name, unless the folder has another program that the file
  // might belong to.
  std::vector<fs::path> found;
  int programs = 0;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with('.') || !Exists(OwnFile(folder, name, program_file))) continue;
    const Content content = KindOfFile(entry.path()).content;
    programs += IsPaddleProgram(content) ? 1 : 0;
    if (content == Content::kPaddleWeights || name == "params") found.push_back(entry.path());
  }
  if (found.size() == 1 && programs == 1) return found.front();
  Fail(ErrorKind::kFileNotFound, "the weights file of ", program_file, " is missing: there is no ",
       usual.filename(), " beside it, and no file for each weight");
}

void ReadRecords(InputFile input, const SourceProgram& program, std::span<const Port> weights,
                 Weights& read) {
  const std::string title =
      input.path().empty() ? input.name() : "the weights file " + input.name();
  try {
    const FileKind kind = KindOfFile(input);
    Require(!IsPaddleProgram(kind.content), "it holds a program, not weights");
    Require(kind.content == Content::kPaddleWeights, "it is ", kind.what);
    PaddleTensorFile file(std::move(input));
    for (const auto& [name, variable] : weights) {
      Tensor tensor = file.ReadNext(name);
      const auto found = program.declarations.find(variable);
      Require(found != program.declarations.end(), "'", name, "' is no tensor");
      const TensorType declared{PaddleDType(found->second.dtype), found->second.shape};
      // Before Paddle 2.5 a single number had the shape [1].
      if (tensor.size() == 1 && declared.shape.Count() == 1)
        tensor = Tensor::Share({tensor.dtype(), declared.shape}, tensor.storage());
      Require(Compatible(tensor.type(), declared), "it belongs to another model: '", name, "' is ",
              declared, " in the program but ", tensor.type(), " in this file");
      read.values[name] = std::move(tensor);
    }
    Require(file.at_end(),
            "it belongs to another model: it goes on after the program's last weight");
  } catch (const Error& reason) {
    Fail(reason.kind(), "cannot load ", title, ": ", reason.what());
  }
}

// Opens a file of weights, and notes it among the model's files.
InputFile OpenWeights(const fs::path& path, Weights& read) {
  if (!Exists(path)) Fail(ErrorKind::kFileNotFound, "the weights file ", path, " is missing");
  read.files.push_back(path);
  return InputFile(path);
}

}  // namespace

Weights ReadWeights(const SourceProgram& program, const fs::path& program_file,
                    WeightsSource source) {
  Weights read;
  if (program.weights.empty()) return read;
  if (auto* const in_memory = std::get_if<InputFile>(&source)) {
    Require(in_memory->size() > 0,
            "the model in memory is a Paddle program with weights, but no buffer of weights came "
            "with it");
    ReadRecords(std::move(*in_memory), program, program.weights, read);
    return read;
  }
  const fs::path& given = std::get<fs::path>(source);
  const fs::path place = given.empty() ? FindWeights(program, program_file) : given;
  if (!IsFolder(place)) {
    ReadRecords(OpenWeights(place, read), program, program.weights, read);
    return read;
  }
  for (const Port& weight : program.weights) {
    const fs::path file = OwnFile(place, weight.name, program_file);
    Require(!file.empty(), "cannot load ", program_file, ": the weight '", weight.name,
            "' names no file in the model's folder");
    ReadRecords(OpenWeights(file, read), program, {&weight, 1}, read);
  }
  return read;
}

}  // namespace oarlock::paddle
