// Optional features are plug-ins: shared libraries in the same folder as ours. So the main library
// loads even where their dependencies are missing.
#pragma once

namespace oarlock {

// `name` is as in "cuda", for liboarlock_cuda.so.
bool HasPlugin(const char* name);
// Loads the plug-in, which is never unloaded, and returns one of its symbols.
void* PluginSymbol(const char* name, const char* symbol);

}  // namespace oarlock
