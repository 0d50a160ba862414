// What the elementwise activations share.
#pragma once

#include <string>
#include <utility>

#include "framework/registry.h"
#include "operators/checks.h"
#include "operators/ops.h"

namespace oarlock {

// A composite that maps each element of one float input.
template <Value (*kFunction)(Value, const Attrs&)>
Define Activation(std::string name) {
  return Composite(std::move(name),
                   [](Value x, const Attrs& attrs) {
                     Check(x.dtype(), Accepts::kFloats);
                     return kFunction(x, attrs);
                   })
      .Traits(kBounded);
}

}  // namespace oarlock
