#include "framework/formats/own_files.h"

#include <algorithm>

namespace oarlock {

std::filesystem::path OwnFile(const std::filesystem::path& folder, const std::string& name,
                              const std::filesystem::path& model_file) {
  namespace fs = std::filesystem;
  const fs::path relative = fs::path(name).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      name.find('\0') != std::string::npos) {
    return {};
  }
  fs::path file = folder / relative;
  std::error_code error;
  const fs::path real = fs::canonical(file, error);
  if (error) return file;
  const auto lies_in = [&](const fs::path& place) {
    return !place.empty() && std::ranges::mismatch(place, real).in1 == place.end();
  };
  const bool is_own = lies_in(fs::canonical(folder, error)) ||
                      lies_in(fs::canonical(model_file, error).parent_path());
  return is_own && fs::is_regular_file(real, error) ? file : fs::path();
}

}  // namespace oarlock
