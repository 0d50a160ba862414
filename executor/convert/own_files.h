// The files that a model names, such as those of its weights.
#pragma once

#include <filesystem>
#include <string>

namespace oarlock {

// The file of this name in `folder`, which may be missing. It is an empty path if the name, or a
// link on the way, leads elsewhere. In a model hub's cache the model and its data are all links
// into one other folder, so the folder that `model_file` really lies in counts too.
std::filesystem::path OwnFile(const std::filesystem::path& folder, const std::string& name,
                              const std::filesystem::path& model_file);

}  // namespace oarlock
