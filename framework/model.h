// Saving and loading. A checkpoint or an inference model is one file; docs/files.md has the format.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "framework/program.h"
#include "framework/scope.h"

namespace oarlock {

enum class ModelKind : uint8_t { kCheckpoint, kInference };

struct Model {
  ModelKind kind = ModelKind::kCheckpoint;
  std::unique_ptr<Program> program;
  std::vector<std::string> feeds;
  std::vector<std::string> fetches;  // Of a checkpoint: the loss, if it has one.
  std::map<std::string, Tensor> values;
};

// These return the file's path: `prefix` with ".oarckpt" or ".oarmodel" added, unless it has that.

// The whole program with all of its persistables, from which training resumes exactly.
std::filesystem::path SaveCheckpoint(const std::filesystem::path& prefix, const Program& program,
                                     const Scope& scope);
// The program in test mode, cut down to what computes `fetches` from `feeds`.
std::filesystem::path SaveInferenceModel(const std::filesystem::path& prefix,
                                         const Program& program,
                                         const std::vector<std::string>& feeds,
                                         const std::vector<std::string>& fetches,
                                         const Scope& scope);

// `path` is a file, its prefix, or a folder. Where it could mean either kind, `preferred` decides.
std::filesystem::path FindModel(const std::filesystem::path& path, ModelKind preferred);
Model LoadModel(const std::filesystem::path& path, ModelKind preferred);

// Gives these persistables of `program`, by default all, their values from `model`. Changes nothing
// unless each is there with the right type.
void Restore(const Model& model, const Program& program, Scope& scope,
             std::vector<std::string> names = {});

}  // namespace oarlock
