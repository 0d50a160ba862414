// Resolves the file names inside a model, such as those of its weights, without leaving its folder.
#pragma once

#include <filesystem>
#include <string>

namespace oarlock {

// Returns the path of `name` in `folder`; the file need not exist. Returns an empty path if the
// name, or a symbolic link on the way, leads outside the folder. In a model hub's cache the model
// and its data are all links into one other folder, so the folder that `model_file` resolves to is
// allowed too.
std::filesystem::path OwnFile(const std::filesystem::path& folder, const std::string& name,
                              const std::filesystem::path& model_file);

}  // namespace oarlock
