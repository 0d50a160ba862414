// How many CPUs the system lets this process use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace oarlock {

// The number of CPUs in the process's affinity mask, limited by the quotas of its cgroups.
int UsableCpus();

// The smallest quota, in whole CPUs, of the process's cgroup and of those above it, under either
// version of cgroups. `process` is its folder in /proc.
std::optional<int64_t> CgroupQuota(const std::filesystem::path& process = "/proc/self");

}  // namespace oarlock
