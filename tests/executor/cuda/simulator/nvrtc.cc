// A "cubin" is its own length, and then a shared library for the host.
#include <dlfcn.h>
#include <nvrtc.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "tests/executor/cuda/simulator/simulator.h"

struct _nvrtcProgram {
  std::map<std::string, std::string> files;
  std::string log;
  std::string cubin;
};

struct CUfunc_st {
  simulator::Entry entry = nullptr;
  size_t argument_bytes = 0;
};

namespace simulator {
namespace {

struct Folder {
  Folder() {
    std::string pattern = std::filesystem::temp_directory_path() / "simulated-gpu-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) Die("there is no temporary folder");
    path = pattern;
  }
  ~Folder() { std::filesystem::remove_all(path); }

  std::filesystem::path path;
};

std::string Contents(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

}  // namespace
}  // namespace simulator

#define PASS_ON(function, ...)                    \
  if (simulator::Setting("DRY", 0) == 2)          \
  return reinterpret_cast<decltype(&(function))>( \
      dlsym(dlopen(NVRTC_LIBRARY, RTLD_NOW), #function))(__VA_ARGS__)

using simulator::Contents;
using simulator::Folder;

nvrtcResult nvrtcVersion(int* major, int* minor) {
  PASS_ON(nvrtcVersion, major, minor);
  *major = simulator::HasFault("ties") ? 1 : 0;  // The cache keeps versions apart.
  *minor = static_cast<int>(simulator::Setting("DRY", 0));
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult) { return "a simulated error"; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* file,
                               int count, const char* const* headers, const char* const* names) {
  PASS_ON(nvrtcCreateProgram, program, source, file, count, headers, names);
  *program = new _nvrtcProgram{{{"kernel.cc", std::string(source) + "DEFINE_ENTRY\n"}}};
  for (int i = 0; i < count; ++i) (*program)->files[names[i]] = headers[i];
  if (simulator::HasFault("ties")) {
    const std::string right = "Precedes(x[best], x[place])";
    std::string& text = (*program)->files.at("windows.cuh");
    text.replace(text.find(right), right.size(), "!Precedes(x[place], x[best])");
  }
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  PASS_ON(nvrtcDestroyProgram, program);
  delete *program;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  PASS_ON(nvrtcCompileProgram, program, count, options);
  simulator::Count("compilations");
  std::string library;
  if (simulator::Setting("DRY", 0) == 0) {
    const Folder folder;
    for (const auto& [name, text] : program->files) std::ofstream(folder.path / name) << text;
    const std::string command =
        "cd '" + folder.path.string() +
        "' && g++ -std=c++17 -Og -pipe -ffp-contract=off -fno-gnu-unique -shared -fPIC -nostdlib "
        "-fsanitize=signed-integer-overflow,shift-exponent,integer-divide-by-zero "
        "-fsanitize-undefined-trap-on-error "
        "-include '" SIMULATOR_FOLDER "/on_host.cuh' kernel.cc -o kernel.so 2>log";
    const int status = std::system(command.c_str());
    program->log = Contents(folder.path / "log") + program->files["kernel.cc"];
    if (status != 0) return NVRTC_ERROR_COMPILATION;
    library = Contents(folder.path / "kernel.so");
  }
  const size_t size = library.size();
  program->cubin = std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + library;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  PASS_ON(nvrtcGetProgramLogSize, program, size);
  *size = program->log.size() + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  PASS_ON(nvrtcGetProgramLog, program, log);
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  PASS_ON(nvrtcGetCUBINSize, program, size);
  *size = program->cubin.size();
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* cubin) {
  PASS_ON(nvrtcGetCUBIN, program, cubin);
  program->cubin.copy(cubin, program->cubin.size());
  return NVRTC_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const std::streamsize size = *static_cast<const std::streamsize*>(image);
  *module = nullptr;
  if (size == 0 || std::memcmp(image, "\177ELF", 4) == 0) return CUDA_SUCCESS;
  const Folder folder;
  std::ofstream(folder.path / "kernel.so", std::ios::binary)
      .write(static_cast<const char*>(image) + sizeof(size), size);
  *module = static_cast<CUmodule>(dlopen((folder.path / "kernel.so").c_str(), RTLD_NOW));
  return *module != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = new CUfunc_st;
  if (module == nullptr) return CUDA_SUCCESS;
  if (dlsym(module, name) == nullptr) return CUDA_ERROR_NOT_FOUND;
  **function = {reinterpret_cast<simulator::Entry>(dlsym(module, "entry")),
                *static_cast<const size_t*>(dlsym(module, "argument_bytes"))};
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned rows, unsigned layers,
                        unsigned threads, unsigned thread_rows, unsigned thread_layers, unsigned,
                        CUstream stream, void** parameters, void**) {
  constexpr size_t kMostArgumentBytes = 4096;
  if (blocks == 0 || blocks >> 31 != 0 || threads > 1024 ||
      rows * layers * thread_rows * thread_layers != 1 ||
      function->argument_bytes > kMostArgumentBytes)
    return CUDA_ERROR_INVALID_VALUE;
  simulator::Count("launches");
  const auto* const first = static_cast<const int64_t*>(parameters[0]);
  const std::vector<int64_t> arguments(first, first + function->argument_bytes / sizeof(int64_t));
  const auto run = [=] { simulator::RunGrid(function->entry, arguments.data(), blocks, threads); };
  return simulator::Enqueue(stream, run) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}
