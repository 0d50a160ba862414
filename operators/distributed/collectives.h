// Ops that all ranks run together. They have effects, so each rank issues them in program order
// under both schedulers. With only one rank, they compile to no instructions.
#pragma once

#include "framework/program.h"

namespace oarlock::distributed {

bool HasCollectives(const Program& program);

}  // namespace oarlock::distributed
