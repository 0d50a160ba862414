#include "framework/platform/executable_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "framework/error.h"
#include "framework/flags.h"

namespace oarlock {
namespace {

std::atomic<bool> execution_refused = false;

// The file's name and format are fixed by perf.
void TellPerf(const void* start, size_t size, std::string_view name) {
  const int file = open(Str("/tmp/perf-", getpid(), ".map").c_str(),
                        O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (file < 0) return;
  dprintf(file, "%p %zx %s\n", start, size, std::string(name).c_str());
  close(file);
}

}  // namespace

bool MayExecuteMemory() { return !execution_refused; }

std::shared_ptr<const std::byte> MapExecutable(std::span<const std::byte> code,
                                               std::string_view name) {
  const size_t size = code.size();
  void* const pages =
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
  std::shared_ptr<std::byte> memory(static_cast<std::byte*>(pages),
                                    [size](std::byte* start) { munmap(start, size); });
  std::memcpy(pages, code.data(), size);
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0) {
    if (errno != ENOMEM) execution_refused = true;
    return nullptr;
  }
  if (CurrentFlags().jit_perf_map) TellPerf(pages, size, name);
  return memory;
}

}  // namespace oarlock
