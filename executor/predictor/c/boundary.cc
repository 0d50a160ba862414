#include "executor/predictor/c/boundary.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>
#include <new>

namespace oarlock::c {
namespace {

// By OAR_DataType.
constexpr std::array kDataTypes = {DType::kFloat32, DType::kInt32,   DType::kInt64, DType::kUInt8,
                                   DType::kFloat64, DType::kBool,    DType::kInt8,  DType::kInt16,
                                   DType::kFloat16, DType::kBFloat16};
static_assert(kDataTypes.size() == kDTypes.size());
// Far above any model's, and small enough that a length passed as a rank is not followed.
constexpr size_t kMaxRank = 64;

thread_local std::string last_message;
thread_local const char* last_error = "";

OAR_Status StatusOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kValue:
      return OAR_INVALID_ARGUMENT;
    case ErrorKind::kType:
      return OAR_WRONG_TYPE;
    case ErrorKind::kIndex:
      return OAR_OUT_OF_RANGE;
    case ErrorKind::kState:
      return OAR_WRONG_STATE;
    case ErrorKind::kFile:
      return OAR_FILE_ERROR;
    case ErrorKind::kFileNotFound:
      return OAR_FILE_NOT_FOUND;
    case ErrorKind::kUnsupported:
      return OAR_UNSUPPORTED;
    case ErrorKind::kMemory:
      return OAR_OUT_OF_MEMORY;
    case ErrorKind::kInterrupted:
      break;
  }
  return OAR_INTERNAL_ERROR;
}

void Remember(const char* function, const char* reason) noexcept {
  try {
    last_error = last_message.assign(function).append(": ").append(reason).c_str();
  } catch (const std::exception&) {
    last_error = "there was no memory for the error's message";
  }
}

}  // namespace

OAR_Status Report(const char* function) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    Remember(function, error.what());
    return StatusOf(error.kind());
  } catch (const std::bad_alloc&) {
    Remember(function, "out of memory");
    return OAR_OUT_OF_MEMORY;
  } catch (const std::filesystem::filesystem_error& error) {
    Remember(function, error.what());
    return OAR_FILE_ERROR;
  } catch (const std::exception& error) {
    Remember(function, error.what());
  } catch (...) {
    Remember(function, "an exception of an unknown type");
  }
  return OAR_INTERNAL_ERROR;
}

DType ToDType(OAR_DataType type) {
  RequireType(type >= 0 && type < std::ssize(kDataTypes), type, " is not an OAR_DataType");
  return kDataTypes[type];
}

OAR_DataType FromDType(DType dtype) {
  return static_cast<OAR_DataType>(std::ranges::find(kDataTypes, dtype) - kDataTypes.begin());
}

Place ToGpu(int32_t device_id) {
  Require(device_id >= 0, "there is no GPU ", device_id, ": they are counted from 0");
  return {Device::kCuda, device_id};
}

int64_t ToLength(size_t length) {
  Require(length <= size_t{std::numeric_limits<int64_t>::max()}, "no buffer has the length ",
          length);
  return static_cast<int64_t>(length);
}

Shape ToShape(const int64_t* shape, size_t rank) {
  Require(rank <= kMaxRank, "no tensor has the rank ", rank);
  return rank == 0 ? Shape() : Shape(NotNull(shape, "shape"), shape + rank);
}

std::vector<std::string> ToNames(const char* const* names, size_t count, const char* argument) {
  std::vector<std::string> strings;
  for (int64_t i = 0; i < ToLength(count); ++i) {
    Require(NotNull(names, argument)[i] != nullptr, "'", argument, "[", i, "]' is a null pointer");
    strings.emplace_back(names[i]);
  }
  return strings;
}

const char* NameAt(const std::vector<std::string>& names, size_t index, const char* kind) {
  if (index >= names.size()) {
    Fail(ErrorKind::kIndex, "there is no ", kind, " at the index ", index, "; the model has ",
         names.size());
  }
  return names[index].c_str();
}

}  // namespace oarlock::c

const char* OAR_GetLastError() { return oarlock::c::last_error; }
