// Exporters write a layer norm, a GELU or attention out as arithmetic. This finds them again.
#pragma once

#include "framework/program.h"

namespace oarlock {

// The last op of each such layer is replaced by our own op, which has a kernel or a gradient of its
// own. The other ops stay, for whatever else reads them. The program writes each variable once.
void Recompose(Program& program);

}  // namespace oarlock
