#include "executor/cuda/nvidia.h"

#include <dlfcn.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "framework/error.h"
#include "framework/log.h"

namespace oarlock::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int kCudaMajor = CUDA_VERSION / 1000;

std::atomic<pid_t> driver_owner = 0;

struct Library {
  std::string file;
  std::string what;
};

Library LibraryOf(std::string_view function) {
  const std::string toolkit = Str(", of the CUDA ", kCudaMajor, " toolkit");
  if (function.starts_with("nvrtc")) return {Str("libnvrtc.so.", kCudaMajor), "NVRTC" + toolkit};
  if (function.starts_with("cublas"))
    return {Str("libcublas.so.", CUBLAS_VER_MAJOR), "cuBLAS" + toolkit};
  if (function.starts_with("cudnn"))
    return {Str("libcudnn.so.", CUDNN_MAJOR), Str("cuDNN ", CUDNN_MAJOR)};
  return {"libcuda.so.1", "an NVIDIA driver"};
}

// Where to look for a library that the dynamic loader does not find: in NVIDIA's pip packages,
// beside our own package or on PYTHONPATH, and then in the toolkit.
std::vector<fs::path> LibraryFolders() {
  std::vector<fs::path> roots;
  if (Dl_info self; dladdr(&driver_owner, &self) != 0)
    roots.push_back(fs::path(self.dli_fname).parent_path().parent_path());
  const char* const python_path = std::getenv("PYTHONPATH");
  std::istringstream entries(python_path != nullptr ? python_path : "");
  for (std::string entry; std::getline(entries, entry, ':');) roots.emplace_back(entry);

  std::vector<fs::path> folders;
  for (const fs::path& root : roots) {
    if (root.empty()) continue;
    // From CUDA 13 on, the toolkit's packages share one folder.
    for (const std::string& package :
         {Str("cu", kCudaMajor), Str("cudnn"), Str("cublas"), Str("cuda_nvrtc")})
      folders.push_back(root / "nvidia" / package / "lib");
  }
  if (const char* const home = std::getenv("CUDA_HOME"); home != nullptr && *home != '\0')
    folders.push_back(fs::path(home) / "lib64");
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

// For NVRTC this also loads the built-ins library, since NVRTC asks for that by name alone, which
// finds it only if it is loaded already.
void* LoadFrom(const fs::path& folder, const std::string& file) {
  void* const library = dlopen((folder / file).c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const version = library != nullptr ? dlsym(library, "nvrtcVersion") : nullptr;
  int major = 0;
  int minor = 0;
  if (version != nullptr &&
      reinterpret_cast<decltype(&nvrtcVersion)>(version)(&major, &minor) == NVRTC_SUCCESS)
    dlopen((folder / Str("libnvrtc-builtins.so.", major, '.', minor)).c_str(),
           RTLD_NOW | RTLD_LOCAL);
  return library;
}

[[noreturn]] void CallFailed(bool out_of_memory, const char* function, std::string_view reason) {
  if (out_of_memory) Fail(ErrorKind::kMemory, "out of GPU memory in ", function);
  Fail(ErrorKind::kState, function, " failed: ", reason);
}

}  // namespace

void* FindFunction(const char* name) {
  auto [file, what] = LibraryOf(name);
  if (const char* shim = std::getenv("OARLOCK_CUDA_SHIM")) file = shim;
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string reason = dlerror();
    for (const fs::path& folder : LibraryFolders()) {
      if (library == nullptr) library = LoadFrom(folder, file);
    }
    if (library == nullptr)
      Fail(ErrorKind::kState, "the GPU needs ", what, ", which cannot be loaded: ", reason);
  }
  void* const address = dlsym(library, name);
  if (address == nullptr)
    Fail(ErrorKind::kState, file, " is too old: it lacks ", name, ". The GPU needs ", what,
         ", in a later version.");
  return address;
}

void Check(CUresult status, const char* function) {
  if (status == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  if (NVIDIA_STATUS(cuGetErrorString, status, &reason) != CUDA_SUCCESS) reason = "unknown error";
  CallFailed(status == CUDA_ERROR_OUT_OF_MEMORY, function, Str(reason, " (", status, ")"));
}

void Check(nvrtcResult status, const char* function) {
  if (status != NVRTC_SUCCESS)
    CallFailed(false, function, NVIDIA_STATUS(nvrtcGetErrorString, status));
}

void Check(cublasStatus_t status, const char* function) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  CallFailed(status == CUBLAS_STATUS_ALLOC_FAILED, function,
             NVIDIA_STATUS(cublasGetStatusString, status));
}

void Check(cudnnStatus_t status, const char* function) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  CallFailed(status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, function,
             NVIDIA_STATUS(cudnnGetErrorString, status));
}

void StartDriver() {
  if (IsForkedChild()) {
    Fail(ErrorKind::kState,
         "the GPU cannot be used after fork, since the parent process has used it. Start the child "
         "with \"spawn\", or fork before the first use.");
  }
  if (driver_owner != 0) return;
  int version = 0;
  NVIDIA_CALL(cuDriverGetVersion, &version);
  if (version == 0) Fail(ErrorKind::kState, "the GPU needs an NVIDIA driver, and there is none");
  if (version / 1000 < kCudaMajor) {
    Fail(ErrorKind::kState, "the NVIDIA driver is too old: it supports CUDA ", version / 1000, '.',
         version % 1000 / 10, ", and this build needs ", kCudaMajor, ".0");
  }
  const CUresult status = NVIDIA_STATUS(cuInit, 0);
  if (status == CUDA_ERROR_NO_DEVICE)
    Fail(ErrorKind::kState,
         "there is no GPU: the NVIDIA driver finds none, or CUDA_VISIBLE_DEVICES hides them");
  if (status == CUDA_ERROR_NOT_INITIALIZED)
    Fail(ErrorKind::kState,
         "the NVIDIA driver cannot start, as happens after fork if the parent process has used the "
         "GPU");
  Check(status, "cuInit");
  driver_owner = getpid();
}

bool IsForkedChild() { return driver_owner != 0 && driver_owner != getpid(); }

bool HasDriverGone() {
  int count = 0;
  return driver_owner != 0 && NVIDIA_STATUS(cuDeviceGetCount, &count) == CUDA_ERROR_DEINITIALIZED;
}

void ReportFailedRelease(const std::exception& error) {
  if (!HasDriverGone())
    WriteLog(LogLevel::kWarning, Str("could not give a resource back to the GPU: ", error.what()));
}

}  // namespace oarlock::cuda
