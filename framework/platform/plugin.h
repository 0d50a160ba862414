// Optional parts are libraries beside ours, so that it loads without what they need.
#pragma once

namespace oarlock {

// `name` is as in "cuda", for liboarlock_cuda.so.
bool HasPlugin(const char* name);
// Loads it for good, and returns one of its symbols.
void* PluginSymbol(const char* name, const char* symbol);

}  // namespace oarlock
