// Memory for generated machine code. It is never writable and executable at once.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace oarlock {

// False once the host has refused to make memory executable.
bool MayExecuteMemory();

// Returns a read-only, executable copy of the code, or null if the host refuses. Under
// FLAGS_jit_perf_map, `perf` will know it by this name.
std::shared_ptr<const std::byte> MapExecutable(std::span<const std::byte> code,
                                               std::string_view name);

}  // namespace oarlock
