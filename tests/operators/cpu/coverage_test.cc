// A reference kernel is a plain loop on one thread, so no primitive may be left with only that.
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "framework/registry.h"

namespace oarlock {
namespace {

// The primitives that may, and why.
const std::map<std::string, std::string> kWithoutTunedKernel = {
    {"concat", "A plan turns it into copies, or has its inputs written in place."},
    {"suppress", "Whether a box is kept depends on those kept before it, and few boxes compete."},
};

bool HasOnlyItsReference(const OpDef& def) {
  return def.reference && !def.view && !def.kernels.contains(Device::kCpu);
}

TEST(TunedKernels, CoverEveryPrimitive) {
  for (const OpDef* def : AllOps()) {
    // Other tests register operators of their own.
    if (def->name.starts_with("test_")) continue;
    EXPECT_EQ(HasOnlyItsReference(*def), kWithoutTunedKernel.contains(def->name)) << def->name;
  }
}

}  // namespace
}  // namespace oarlock
