// A recipe lists what one instruction issues to a GPU, as plain data. This folder builds recipes
// without a device or any NVIDIA header, and executor/cuda/ executes them.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "framework/program/kernel.h"
#include "operators/image/convolution.h"

namespace oarlock::cuda {

inline constexpr int64_t kThreads = 256;  // The number of threads in every block.
// Special buffer numbers: the recipe's workspace, and no buffer at all.
inline constexpr int kWorkspace = std::numeric_limits<int>::max();
inline constexpr int kNoBuffer = -1;

// A kernel argument: a plain number, or if `buffer` is set, the address `number` bytes into that
// buffer.
struct Word {
  Word(int64_t number) : number(number) {}  // NOLINT(google-explicit-constructor)
  // The address of the operand's first element.
  Word(const Operand& operand)  // NOLINT(google-explicit-constructor)
      : number(operand.layout.offset * ItemSize(operand.dtype)), buffer(operand.buffer) {}

  int64_t number;
  int buffer = kNoBuffer;
};
using Words = std::vector<Word>;

// The source defines the kernel `run`, and includes files of device/.
struct Launch {
  std::string source;
  int64_t blocks;
  Words words;
};

// The arguments of cublas<t>gemmStridedBatched, whose matrices are column-major.
struct Gemm {
  struct Matrix {
    Word first;
    bool transposed;
    int64_t leading;
    int64_t batch_stride;
  };

  DType dtype;
  int64_t m, n, k, batch;
  Matrix a, b, c;
};

// The contents of cuDNN's descriptors. Sizes are in NCHW or KCRS order, whatever the memory layout.
struct Descriptors {
  DType dtype;
  bool channels_last;
  std::array<int, 4> x, w, y;
  std::array<int, 2> padding, strides, dilations;
  int groups;

  auto operator<=>(const Descriptors&) const = default;
};

struct CudnnConvolution {
  Convolution::Unknown unknown;
  Descriptors descriptors;
  Word x, w, y;
  Word workspace;
  int64_t workspace_bytes;
};

using Command = std::variant<Launch, Gemm, CudnnConvolution>;

struct Recipe {
  std::vector<Command> commands;
  // The fallback, issued instead of `commands` if cuDNN has no algorithm for one of them or its
  // memory is not aligned.
  std::vector<Command> without_cudnn;
  int64_t workspace_bytes = 0;

  // Allocates a dense tensor in the workspace.
  Operand Temporary(DType dtype, const Shape& shape);
  // Adds a launch that calls `function(index, words)` for each index below `count`. The function is
  // defined in device/.
  void ForEach(int64_t count, const std::string& function, Words words);
  void Copy(const Operand& from, const Operand& to);
  void Clear(const Operand& dense);
  // Returns the operand itself if it is dense, and otherwise a dense copy.
  Operand Dense(const Operand& operand);
};

// The type's name in device code, such as "float" or "i64".
std::string_view DeviceType(DType dtype);
// Makes the launch of a kernel with this body. The body reads its arguments from `a.words`.
Launch MakeLaunch(const std::string& body, int64_t blocks, Words words,
                  const std::string& functions = {});

struct DeviceHeader {
  const char* name;
  const char* text;
};
// The files of device/.
const std::vector<DeviceHeader>& DeviceHeaders();

}  // namespace oarlock::cuda
