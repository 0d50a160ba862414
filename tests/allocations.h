// Counts the calls of operator new, on all threads and in all libraries.
#pragma once

#include <cstdint>
#include <functional>

namespace oarlock {

// False under a sanitizer.
bool CanCountAllocations();
int64_t CountAllocations(const std::function<void()>& action);

}  // namespace oarlock
