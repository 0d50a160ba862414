// Saving and loading. A checkpoint or an inference model is one file; docs/files.md has the format.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "framework/formats/metadata.h"
#include "framework/platform/file.h"
#include "framework/program.h"
#include "framework/scope.h"

namespace oarlock {

enum class ModelKind : uint8_t { kCheckpoint, kInference };

struct Model {
  ModelKind kind = ModelKind::kCheckpoint;
  std::unique_ptr<Program> program;
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;  // For a checkpoint, this is the loss, if there is one.
  NamedTensors values;
  std::vector<std::filesystem::path> files = {};  // The files that the model was read from.
  ModelMetadata metadata = {};
};

// Fails if `target` is one of the model's own files, which an export or a conversion would
// overwrite.
void RequireOtherFile(const Model& model, const std::filesystem::path& target);

// The program in test mode, cut down to what computes `fetches` from `feeds`. Its ops keep the file
// and the line that built them, but not the text of that line.
std::unique_ptr<Program> CutForInference(const Program& program,
                                         const std::vector<std::string>& feeds,
                                         const std::vector<std::string>& fetches);

// These return the file's path: `prefix` with ".oarckpt" or ".oarmodel" added, unless it has that.

// Saves the whole program with all of its persistables, so that training can resume exactly.
std::filesystem::path SaveCheckpoint(const std::filesystem::path& prefix, const Program& program,
                                     const Scope& scope);
// Saves the result of CutForInference, with the persistables that it reads.
std::filesystem::path SaveInferenceModel(const std::filesystem::path& prefix,
                                         const Program& program,
                                         const std::vector<std::string>& feeds,
                                         const std::vector<std::string>& fetches,
                                         const Scope& scope, const ModelMetadata& metadata = {});

// `path` is a file, its prefix, or a folder. Where it could mean either kind, `preferred` decides.
std::filesystem::path FindModel(const std::filesystem::path& path, ModelKind preferred);
Model LoadModel(const std::filesystem::path& path, ModelKind preferred);
// Reads a file that is open or in memory. The model keeps no reference to it.
Model ReadModel(InputFile file);

// Returns the values that `model` holds for the named persistables of `program`, by default all of
// them. Fails if one is missing or has the wrong type.
NamedTensors ValuesFor(const Model& model, const Program& program,
                       std::vector<std::string> names = {});
// Copies the values that ValuesFor returns into the scope. On failure the scope is unchanged.
void Restore(const Model& model, const Program& program, Scope& scope,
             std::vector<std::string> names = {});

}  // namespace oarlock
