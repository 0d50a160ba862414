#include "framework/platform/usable_cpus.h"

#include <unistd.h>

#include <fstream>
#include <string>

#include "tests/testing.h"

namespace oarlock {
namespace {

// A folder that stands for /proc/self, with a cgroup file system below it.
class Cgroups : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void Put(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << '\n';
  }
  void Mount(const std::string& group, const std::string& kind) const {
    Put("mountinfo", Str("22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 ", group, ' ',
                         (root_ / "fs").string(), " rw shared:5 - ", kind));
  }
  void LimitVersion1(const std::string& group, int quota) const {
    Put("fs" + group + "/cpu.cfs_quota_us", std::to_string(quota));
    Put("fs" + group + "/cpu.cfs_period_us", "100000");
  }

  std::filesystem::path root_ = std::filesystem::temp_directory_path() / Str("cgroups-", getpid());
};

TEST_F(Cgroups, TheSmallestOfNestedVersion1QuotasCounts) {
  Put("cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/jobs/mine\n0::/");
  Mount("/", "cgroup cgroup rw,cpu,cpuacct");
  LimitVersion1("", -1);
  EXPECT_EQ(CgroupQuota(root_), std::nullopt);
  LimitVersion1("/other", 100'000);
  LimitVersion1("/jobs/mine", 800'000);
  EXPECT_EQ(CgroupQuota(root_), 8);
  LimitVersion1("/jobs", 250'000);
  EXPECT_EQ(CgroupQuota(root_), 3);
}

TEST_F(Cgroups, AContainerSeesItsOwnGroupAsTheRoot) {
  Put("cgroup", "4:cpu:/docker/abc/worker");
  Mount("/docker/abc", "cgroup cgroup rw,cpu");
  LimitVersion1("", 600'000);
  LimitVersion1("/worker", 200'000);
  EXPECT_EQ(CgroupQuota(root_), 2);
}

TEST_F(Cgroups, Version2) {
  Put("cgroup", "0::/a/b");
  Mount("/", "cgroup2 cgroup2 rw");
  Put("fs/a/cpu.max", "400000 100000");
  Put("fs/a/b/cpu.max", "max 100000");
  EXPECT_EQ(CgroupQuota(root_), 4);
}

}  // namespace
}  // namespace oarlock
