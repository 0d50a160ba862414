// Counts the calls of operator new, or makes them fail, on all threads and in all libraries.
#pragma once

#include <cstdint>
#include <functional>

namespace oarlock {

// False under a sanitizer.
bool CanCountAllocations();
int64_t CountAllocations(const std::function<void()>& action);
// Whether `action` throws std::bad_alloc when all of its allocations but the first `allowed` fail.
bool RunsOutOfMemory(int64_t allowed, const std::function<void()>& action);

}  // namespace oarlock
