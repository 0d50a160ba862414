#include "framework/formats/find_file.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include "framework/error.h"
#include "framework/formats/content.h"

namespace oarlock {
namespace {

namespace fs = std::filesystem;

constexpr const char* kCheckpointExtension = ".oarckpt";
constexpr const char* kInferenceExtension = ".oarmodel";

bool IsRegularFile(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// Sorted, and without hidden files, such as the "._model.onnx" that macOS puts into archives.
std::vector<fs::path> FilesIn(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(folder, ignored)) {
    if (IsRegularFile(entry.path()) && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

fs::path AtMostOne(const fs::path& folder, const std::vector<fs::path>& files) {
  Require(files.size() <= 1, folder, " holds several models; name one of ", Join(files));
  return files.empty() ? fs::path() : files.front();
}

// Each of the following functions looks in one place, and returns an empty path if nothing is
// there.

fs::path AsPrefix(const fs::path& path, const char* extension) {
  const fs::path file = fs::path(path) += extension;
  return IsRegularFile(file) ? file : fs::path();
}

fs::path InFolder(const fs::path& path, const char* extension) {
  std::vector<fs::path> files = FilesIn(path);
  std::erase_if(files, [&](const fs::path& file) { return file.extension() != extension; });
  return AtMostOne(path, files);
}

// Paddle's static.save writes a program and its weights under one prefix. Given the path of either
// file, this finds the one with `extension`.
fs::path InSavedPair(const fs::path& path, const char* extension) {
  const fs::path given = path.extension();
  const bool is_part = given == ".pdmodel" || given == ".json" || given == extension;
  return is_part && IsRegularFile(path) ? AsPrefix(fs::path(path).replace_extension(), extension)
                                        : fs::path();
}

// Where both forms of a Paddle program exist, this prefers the JSON, as Paddle 3 does.
fs::path ProgramWithPrefix(const fs::path& path, const char* /*extension*/ = nullptr) {
  const fs::path json = AsPrefix(path, ".json");
  fs::path proto = AsPrefix(path, ".pdmodel");
  if (json.empty()) return proto;
  return proto.empty() || IsPaddleProgram(KindOfFile(json).content) ? json : proto;
}

// Paddle programs are told by their content. If there is none, this returns a file with a program's
// name, or else an archive, so that the error can say what that file holds instead.
fs::path ProgramInFolder(const fs::path& path, const char* /*extension*/ = nullptr) {
  std::vector<fs::path> programs;
  std::vector<fs::path> fallbacks;
  for (const fs::path& file : FilesIn(path)) {
    const Content content = KindOfFile(file).content;
    const fs::path prefix = fs::path(file).replace_extension();
    const bool is_chosen_by_prefix = ProgramWithPrefix(prefix) == file;
    if (IsPaddleProgram(content)) {
      if (file.extension() != ".pdmodel" || is_chosen_by_prefix) programs.push_back(file);
    } else if (file.extension() == ".pdmodel" || file.filename() == "__model__" ||
               (is_chosen_by_prefix && !AsPrefix(prefix, ".pdiparams").empty())) {
      fallbacks.insert(fallbacks.begin(), file);
    } else if (content == Content::kArchive) {
      fallbacks.push_back(file);
    }
  }
  return programs.empty() && !fallbacks.empty() ? fallbacks.front() : AtMostOne(path, programs);
}

struct SearchStep {
  fs::path (*find)(const fs::path& path, const char* extension);
  const char* extension = "";
  Formats needs = Formats::kOurs;
};

// The search orders. The first step that finds a file decides.

constexpr std::array kCheckpointSearch = {
    SearchStep{InSavedPair, ".pdparams", Formats::kAny},
    SearchStep{AsPrefix, kCheckpointExtension},
    SearchStep{AsPrefix},
    SearchStep{AsPrefix, kInferenceExtension},
    SearchStep{AsPrefix, ".pdparams", Formats::kAny},
    SearchStep{InFolder, kCheckpointExtension},
    SearchStep{InFolder, kInferenceExtension},
    SearchStep{InFolder, ".pdparams", Formats::kAny},
};

// ONNX comes last, since it is often an export of a model that lies beside it.
constexpr std::array kInferenceSearch = {
    SearchStep{AsPrefix, kInferenceExtension},
    SearchStep{AsPrefix},
    SearchStep{ProgramWithPrefix, "", Formats::kAny},
    SearchStep{AsPrefix, ".pdiparams", Formats::kAny},
    SearchStep{AsPrefix, kCheckpointExtension},
    SearchStep{InFolder, kInferenceExtension},
    SearchStep{InFolder, kCheckpointExtension},
    SearchStep{ProgramInFolder, "", Formats::kAny},
    SearchStep{AsPrefix, ".onnx", Formats::kAny},
    SearchStep{InFolder, ".onnx", Formats::kAny},
};

}  // namespace

fs::path FindFile(const fs::path& path, ModelKind preferred, Formats formats) {
  using Steps = std::span<const SearchStep>;
  const bool is_checkpoint = preferred == ModelKind::kCheckpoint;
  for (const SearchStep& step : is_checkpoint ? Steps(kCheckpointSearch) : kInferenceSearch) {
    if (step.needs == Formats::kAny && formats == Formats::kOurs) continue;
    if (fs::path file = step.find(path, step.extension); !file.empty()) return file;
  }
  Fail(ErrorKind::kFileNotFound, "there is no model at ", path, ", with or without ",
       OurExtension(preferred));
}

fs::path FindProgramOfWeights(const fs::path& weights) {
  fs::path program = ProgramWithPrefix(fs::path(weights).replace_extension());
  if (program.empty())
    program = ProgramInFolder(weights.has_parent_path() ? weights.parent_path() : ".");
  if (program.empty() || program == weights) {
    Fail(ErrorKind::kFileNotFound, weights,
         " holds only weights, and the program file that goes with it, a .pdmodel or a .json, is "
         "missing");
  }
  return program;
}

const char* OurExtension(ModelKind kind) {
  return kind == ModelKind::kCheckpoint ? kCheckpointExtension : kInferenceExtension;
}

bool IsOurFile(const fs::path& file) {
  return file.extension() == kCheckpointExtension || file.extension() == kInferenceExtension ||
         KindOfFile(file).content == Content::kOurs;
}

}  // namespace oarlock
