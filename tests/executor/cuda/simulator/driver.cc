// Contexts, memory, streams and graphs.
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/executor/cuda/simulator/simulator.h"

using Work = std::vector<std::function<void()>>;

struct CUstream_st {
  Work pending;
  std::optional<Work> captured;
};
struct CUgraph_st {
  Work work;
};
struct CUgraphExec_st {
  Work work;
};

namespace simulator {
namespace {

constexpr int64_t kGuardBytes = 256;
constexpr int64_t kAddressSpace = int64_t{16} << 30;
constexpr char kNan = '\xff';

struct State {
  State() { madvise(memory, kAddressSpace, MADV_HUGEPAGE); }  // They are quicker to protect.

  std::recursive_mutex mutex;
  char* const memory = static_cast<char*>(
      mmap(nullptr, kAddressSpace, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<char*, int64_t> allocations;
  std::map<std::string, int64_t> counts;
  std::map<char*, std::string> frozen;  // What was uploaded to whole allocations.
  bool shut_down = false;
  const bool dry = Setting("DRY", 0) != 0;  // Then nothing touches the memory.
  int accesses = dry ? 1 : 0;
};
State& state = *new State;
thread_local int contexts = 0;

// The GPU's memory can be touched only while one of these lives.
struct Access : std::scoped_lock<std::recursive_mutex> {
  Access() : std::scoped_lock<std::recursive_mutex>(state.mutex) {
    if (state.accesses++ == 0) mprotect(state.memory, kAddressSpace, PROT_READ | PROT_WRITE);
  }
  ~Access() {
    if (--state.accesses == 0) mprotect(state.memory, kAddressSpace, PROT_NONE);
  }
};

char* Bytes(CUdeviceptr address) { return reinterpret_cast<char*>(address); }

void Free(CUdeviceptr address) {
  const Access access;
  const auto found = state.allocations.find(Bytes(address));
  if (found == state.allocations.end()) Die("memory was freed twice");
  const auto [first, size] = *found;
  if (!state.dry && std::count(first + size, first + size + kGuardBytes, kNan) != kGuardBytes)
    Die("a write went past the end of an allocation");
  if (!state.dry) std::memset(first, kNan, size);
  state.counts["bytes"] -= size;
  state.frozen.erase(first);
  state.allocations.erase(found);
}

// Applies the planted fault, if any, to downloaded bytes. They are taken to be floats.
void Corrupt(char* first, size_t bytes) {
  if (HasFault("zeros")) std::memset(first, 0, bytes);
  const bool nan = HasFault("nan");
  if (!nan && !HasFault("infinity")) return;
  for (size_t at = 0; at + sizeof(float) <= bytes; at += sizeof(float)) {
    float x = 0;
    std::memcpy(&x, first + at, sizeof(x));
    if (nan ? std::isnan(x) : x == -INFINITY) x = nan ? 0 : std::numeric_limits<float>::lowest();
    std::memcpy(first + at, &x, sizeof(x));
  }
}

CUresult Queued(CUstream stream, bool valid, std::function<void()> work) {
  if (!valid) return CUDA_ERROR_INVALID_VALUE;
  return Enqueue(stream, std::move(work)) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

// Stores a call's result.
template <class T, class Value>
CUresult Give(T* place, Value value) {
  *place = static_cast<T>(value);
  return CUDA_SUCCESS;
}

CUresult InContext() { return contexts > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT; }

}  // namespace

int64_t Setting(const char* name, int64_t fallback) {
  const char* const text = std::getenv((std::string("SIMULATED_GPU_") + name).c_str());
  return text != nullptr ? std::atoll(text) : fallback;
}

bool HasFault(const char* name) {
  const char* const planted = std::getenv("SIMULATED_GPU_FAULT");
  return planted != nullptr && std::strcmp(planted, name) == 0;
}

void RequireDriver() {
  if (state.shut_down) Die("a handle was destroyed after the driver had gone");
}

void Count(const char* what, int64_t more) {
  const std::scoped_lock lock(state.mutex);
  state.counts[what] += more;
}

void Die(const char* reason) {
  std::fprintf(stderr, "simulated GPU: %s\n", reason);
  std::abort();
}

bool Enqueue(CUstream stream, std::function<void()> work) {
  const std::scoped_lock lock(state.mutex);
  if (state.dry) return true;
  (stream->captured ? *stream->captured : stream->pending).push_back(std::move(work));
  return contexts > 0;
}

bool IsOnDevice(const void* first, int64_t bytes) {
  const std::scoped_lock lock(state.mutex);
  auto* const start = static_cast<char*>(const_cast<void*>(first));
  auto found = state.allocations.upper_bound(start);
  return found-- != state.allocations.begin() && start + bytes <= found->first + found->second;
}

}  // namespace simulator

using namespace simulator;  // NOLINT(google-build-using-namespace): the API is outside it.

extern "C" int64_t simulated_gpu_count(const char* what) {
  const std::scoped_lock lock(state.mutex);
  return state.counts[what];
}

extern "C" void simulated_gpu_shut_down() { state.shut_down = true; }

CUresult cuGetErrorString(CUresult, const char** text) { return Give(text, "a simulated error"); }
CUresult cuDriverGetVersion(int* version) { return Give(version, Setting("DRIVER", CUDA_VERSION)); }
CUresult cuInit(unsigned) { return Setting("COUNT", 1) > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE; }
CUresult cuDeviceGetCount(int* count) {
  return state.shut_down ? CUDA_ERROR_DEINITIALIZED : Give(count, Setting("COUNT", 1));
}
CUresult cuDeviceGet(CUdevice* device, int index) { return Give(device, index); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  return Give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : 0);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice) {
  return Give(context, reinterpret_cast<CUcontext>(&state));
}
CUresult cuCtxPushCurrent(CUcontext) { return Give(&contexts, contexts + 1); }
CUresult cuCtxPopCurrent(CUcontext*) {
  return contexts-- > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  *total = Setting("BYTES", kAddressSpace / 2);
  return Give(free, *total - simulated_gpu_count("bytes"));
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const Access access;
  const auto size = static_cast<int64_t>(bytes);
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (state.counts["bytes"] + size > Setting("BYTES", kAddressSpace / 2))
    return CUDA_ERROR_OUT_OF_MEMORY;
  char* place = state.memory;
  for (const auto& [first, taken] : state.allocations) {
    if (place + size + kGuardBytes <= first) break;
    place = first + (taken + 2 * kGuardBytes - 1) / kGuardBytes * kGuardBytes;
  }
  if (!state.dry) std::memset(place, kNan, size + kGuardBytes);
  state.allocations[place] = size;
  Count("bytes", size);
  Count("allocations");
  *address = reinterpret_cast<CUdeviceptr>(place);
  return InContext();
}

CUresult cuMemFree(CUdeviceptr address) {
  Free(address);
  return InContext();
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream) {
  return cuMemAlloc(address, bytes);
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
  return Queued(stream, true, [=] { Free(address); });
}

CUresult cuMemHostAlloc(void** memory, size_t bytes, unsigned) {
  Count("allocations");
  *memory = std::calloc(bytes, 1);
  return InContext();
}

CUresult cuMemFreeHost(void* memory) {
  std::free(memory);
  return InContext();
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  Count("uploaded", static_cast<int64_t>(bytes));
  if (HasFault("frozen")) {
    const std::scoped_lock lock(state.mutex);
    const auto found = state.allocations.find(Bytes(to));
    if (found != state.allocations.end() && std::cmp_equal(found->second, bytes))
      state.frozen[Bytes(to)].assign(static_cast<const char*>(from), bytes);
  }
  return Queued(stream, IsOnDevice(Bytes(to), bytes) && !IsOnDevice(from, 1),
                [=] { std::memcpy(Bytes(to), from, bytes); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  Count("downloaded", static_cast<int64_t>(bytes));
  return Queued(stream, IsOnDevice(Bytes(from), bytes) && !IsOnDevice(to, 1), [=] {
    std::memcpy(to, Bytes(from), bytes);
    Corrupt(static_cast<char*>(to), bytes);
  });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  const bool apart = to + bytes <= from || from + bytes <= to;
  return Queued(stream, apart && IsOnDevice(Bytes(to), bytes) && IsOnDevice(Bytes(from), bytes),
                [=] { std::memcpy(Bytes(to), Bytes(from), bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
  return Queued(stream, IsOnDevice(Bytes(to), bytes),
                [=] { std::memset(Bytes(to), value, bytes); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  *stream = new CUstream_st;
  return InContext();
}

CUresult cuStreamSynchronize(CUstream stream) {
  const Access access;
  if (stream->captured) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  Count("waits");
  for (const auto& work : std::exchange(stream->pending, {})) work();
  for (const auto& [first, contents] : state.frozen) contents.copy(first, contents.size());
  if (HasFault("sticky") && state.counts["convolutions"] > 0) return CUDA_ERROR_ILLEGAL_ADDRESS;
  return InContext();
}

CUresult cuStreamDestroy(CUstream stream) {
  const CUresult status = cuStreamSynchronize(stream);
  delete stream;
  return status;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  if (stream->captured) return CUDA_ERROR_ILLEGAL_STATE;
  stream->captured.emplace();
  return InContext();
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  if (!stream->captured) return CUDA_ERROR_ILLEGAL_STATE;
  Count("captures");
  return Give(graph, new CUgraph_st{*std::exchange(stream->captured, std::nullopt)});
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* replay, CUgraph graph, unsigned long long) {
  return Give(replay, new CUgraphExec_st{graph->work});
}

CUresult cuGraphLaunch(CUgraphExec replay, CUstream stream) {
  Count("replays");
  if (HasFault("replay")) return InContext();
  for (const auto& work : replay->work) Enqueue(stream, work);
  return InContext();
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec replay) {
  delete replay;
  return CUDA_SUCCESS;
}
