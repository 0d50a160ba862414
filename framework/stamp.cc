#include "framework/stamp.h"

#include <atomic>

namespace oarlock {

uint64_t NewStamp() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

}  // namespace oarlock
