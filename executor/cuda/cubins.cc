#include "executor/cuda/cubins.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <vector>

#include "executor/cuda/nvidia.h"
#include "framework/formats/safetensors.h"
#include "operators/cuda/recipe.h"

namespace oarlock::cuda {
namespace {

namespace fs = std::filesystem;

// As on the CPU, a multiplication and an addition are never contracted into an FMA. Subnormal
// numbers cost a GPU nothing, so they are not flushed.
std::vector<std::string> Options(int architecture) {
  return {Str("--gpu-architecture=sm_", architecture), "--std=c++17",
          "--device-as-default-execution-space", "--fmad=false", "--ftz=false"};
}

Tensor RunNvrtc(const std::string& source, const std::vector<std::string>& options) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const auto& [name, text] : DeviceHeaders()) {
    names.push_back(name);
    texts.push_back(text);
  }
  nvrtcProgram program = nullptr;
  NVIDIA_CALL(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu",
              static_cast<int>(names.size()), texts.data(), names.data());
  const std::shared_ptr<nvrtcProgram> owner(&program, [](nvrtcProgram* owned) {
    Release([&] { NVIDIA_CALL(nvrtcDestroyProgram, owned); });
  });
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  size_t size = 0;
  if (NVIDIA_STATUS(nvrtcCompileProgram, program, static_cast<int>(arguments.size()),
                    arguments.data()) != NVRTC_SUCCESS) {
    NVIDIA_CALL(nvrtcGetProgramLogSize, program, &size);
    std::string log(size, '\0');
    NVIDIA_CALL(nvrtcGetProgramLog, program, log.data());
    Fail(ErrorKind::kState, "NVRTC cannot compile a kernel with ", options.front(), ": ",
         log.c_str());
  }
  NVIDIA_CALL(nvrtcGetCUBINSize, program, &size);
  Tensor cubin({DType::kUInt8, {static_cast<int64_t>(size)}});
  NVIDIA_CALL(nvrtcGetCUBIN, program, reinterpret_cast<char*>(cubin.data()));
  return cubin;
}

// Returns an empty path if none of the environment variables is set.
fs::path CacheFolder() {
  for (const auto& [variable, below] :
       {std::pair("OARLOCK_CUDA_CACHE", ""), std::pair("XDG_CACHE_HOME", "oarlock/cuda"),
        std::pair("HOME", ".cache/oarlock/cuda")}) {
    const char* const root = std::getenv(variable);
    if (root != nullptr && *root != '\0') return fs::path(root) / below;
  }
  return {};
}

std::string CacheName(const std::string& source, const std::vector<std::string>& options) {
  int major = 0;
  int minor = 0;
  NVIDIA_CALL(nvrtcVersion, &major, &minor);
  const std::string all =
      Str(major, '.', minor, Join(options),
          Join(DeviceHeaders(), [](const DeviceHeader& header) { return header.text; }), source);
  const XXH128_hash_t hash = XXH3_128bits(all.data(), all.size());
  return Str(std::hex, hash.high64, '-', hash.low64, ".safetensors");
}

}  // namespace

Tensor CubinOf(const std::string& source, int architecture) {
  const std::vector<std::string> options = Options(architecture);
  const fs::path folder = CacheFolder();
  if (folder.empty()) return RunNvrtc(source, options);
  const fs::path file = folder / CacheName(source, options);
  Tensor cubin;
  try {
    cubin = ReadTensorFile(file).tensors["cubin"];
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it is compiled again.
  }
  if (cubin) return cubin;
  cubin = RunNvrtc(source, options);
  try {
    std::error_code ignored;
    fs::create_directories(folder, ignored);
    WriteTensorFile(file, {{{"cubin", cubin}}, {{"source", source}, {"options", Join(options)}}});
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next process compiles it again.
  }
  return cubin;
}

}  // namespace oarlock::cuda
