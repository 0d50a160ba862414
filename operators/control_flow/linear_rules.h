// Forward mode is the transpose of backward, which exists only if each gradient rule is linear in
// the gradients that it is given. Those of operators are. A user's, which may clip, is checked.
#pragma once

#include "framework/program.h"

namespace oarlock {

// While one lives, the gradients that this thread builds are to be transposed.
class Transposing {
 public:
  Transposing();
  Transposing(const Transposing&) = delete;
  Transposing& operator=(const Transposing&) = delete;
  ~Transposing();

  // Fails if one lives, unless the block's results are known to be linear in its params.
  static void RequireLinear(const Block& rule);
};

}  // namespace oarlock
