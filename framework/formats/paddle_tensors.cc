#include "framework/formats/paddle_tensors.h"

#include <cstring>
#include <map>
#include <utility>

#include "framework/bools.h"
#include "framework/formats/program_desc.pb.h"
#include "framework/limits.h"

namespace oarlock {

DType PaddleDType(int64_t number) {
  for (const DType dtype : kDTypes) {
    if (static_cast<int64_t>(dtype) == number) return dtype;
  }
  const std::map<int64_t, std::string> names = {{23, "complex64"}, {24, "complex128"}};
  Fail(ErrorKind::kUnsupported, "the element type ",
       names.contains(number) ? names.at(number) : Str("number ", number), " is not supported");
}

void PaddleTensorFile::RequireLeft(uint64_t bytes, const std::string& name) const {
  Require(std::cmp_less_equal(bytes, left_), "it ends before the end of '", name,
          "', so it was cut short, as by a download that stopped, or belongs to a smaller model");
}

std::string PaddleTensorFile::ReadBytes(uint64_t count, const std::string& name) {
  RequireLeft(count, name);
  std::string bytes(count, '\0');
  file_.Read(std::as_writable_bytes(std::span(bytes)));
  left_ -= std::ssize(bytes);
  return bytes;
}

template <class T>
T PaddleTensorFile::ReadNumber(const std::string& name) {
  T number;
  std::memcpy(&number, ReadBytes(sizeof(T), name).data(), sizeof(T));
  return number;
}

// A record holds, in order: a version, the offsets of sequences (unused by weights, and skipped),
// another version, the tensor's type, and its data.
Tensor PaddleTensorFile::ReadNext(const std::string& name) {
  const auto sound = [&](bool holds) { Require(holds, "it is damaged where '", name, "' begins"); };
  sound(ReadNumber<uint32_t>(name) == 0);
  const auto levels = ReadNumber<uint64_t>(name);
  constexpr uint64_t kMostLevels = 16;
  sound(levels <= kMostLevels);
  for (uint64_t level = 0; level < levels; ++level) ReadBytes(ReadNumber<uint64_t>(name), name);
  sound(ReadNumber<uint32_t>(name) == 0);
  proto::TensorDesc desc;
  sound(desc.ParseFromString(ReadBytes(ReadNumber<uint32_t>(name), name)) && desc.has_data_type());
  const TensorType type{PaddleDType(desc.data_type()),
                        Shape(desc.dims().begin(), desc.dims().end())};
  sound(std::ranges::all_of(type.shape, [](int64_t size) { return size >= 0; }));
  RequireWithinLimits(type.shape, "'", name, "'");
  RequireLeft(type.Bytes(), name);
  Tensor tensor(type);
  file_.Read(tensor.bytes());
  left_ -= type.Bytes();
  NormalizeBools(tensor);
  return tensor;
}

}  // namespace oarlock
