#include "framework/platform/usable_cpus.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include "framework/shape.h"

namespace oarlock {
namespace {

bool ListsCpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

// Each line is "id:controllers:path". Version 2 lists no controllers.
std::filesystem::path OwnCgroup(const std::filesystem::path& process, bool version_2) {
  std::ifstream lines(process / "cgroup");
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    if (version_2 ? controllers.empty() : ListsCpu(controllers)) return path;
  }
  return "/";
}

std::optional<int64_t> QuotaOf(const std::filesystem::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional(CeilDiv(quota, period)) : std::nullopt;
}

}  // namespace

std::optional<int64_t> CgroupQuota(const std::filesystem::path& process) {
  std::optional<int64_t> least;
  const auto visit = [&](const std::filesystem::path& folder) {
    if (const auto quota = QuotaOf(folder)) least = std::min(*quota, least.value_or(*quota));
  };
  // Each line is "id parent device root mount-point ... - type source options". In a container the
  // root is the container's own group, and those above it cannot be seen.
  std::ifstream mounts(process / "mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    if (line.find(" - cgroup") == std::string::npos) continue;
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    const bool version_2 = line.find(" - cgroup2 ") != std::string::npos;
    if (fields.size() < 5 || !(version_2 || ListsCpu(fields.back()))) continue;
    std::filesystem::path folder = fields[4];
    visit(folder);
    for (const auto& part : OwnCgroup(process, version_2).lexically_relative(fields[3])) {
      if (part == "..") break;
      visit(folder /= part);
    }
  }
  return least;
}

int UsableCpus() {
  cpu_set_t set;
  const int64_t cpus = sched_getaffinity(0, sizeof(set), &set) == 0
                           ? CPU_COUNT(&set)
                           : std::thread::hardware_concurrency();
  return static_cast<int>(std::max<int64_t>(std::min(cpus, CgroupQuota().value_or(cpus)), 1));
}

}  // namespace oarlock
