#include "framework/platform/plugin.h"

#include <dlfcn.h>

#include <filesystem>

#include "framework/error.h"

namespace oarlock {
namespace {

// The folder that holds this library. It is resolved at load time, since the library's path may be
// relative to a working directory that changes later.
const std::filesystem::path kPluginFolder = [] {
  Dl_info info = {};
  dladdr(&kPluginFolder, &info);
  std::error_code ignored;
  return std::filesystem::absolute(info.dli_fname != nullptr ? info.dli_fname : "", ignored)
      .parent_path();
}();

std::filesystem::path PluginFile(const char* name) {
  return kPluginFolder / Str("liboarlock_", name, ".so");
}

}  // namespace

bool HasPlugin(const char* name) {
  std::error_code ignored;
  return std::filesystem::exists(PluginFile(name), ignored);
}

void* PluginSymbol(const char* name, const char* symbol) {
  void* const plugin = dlopen(PluginFile(name).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const entry = plugin != nullptr ? dlsym(plugin, symbol) : nullptr;
  if (entry == nullptr) Fail(ErrorKind::kState, "cannot load the ", name, " plug-in: ", dlerror());
  return entry;
}

}  // namespace oarlock
