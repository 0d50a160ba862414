// An op's attributes: the arguments that are fixed when it is built.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "framework/shape.h"
#include "framework/tensor.h"

namespace oarlock {

using Attr = std::variant<bool, int64_t, double, std::string, Ints, Tensor>;

// Copies share their entries until one of them is changed.
class Attrs {
 public:
  using Entry = std::pair<std::string, Attr>;

  Attrs() = default;
  Attrs(std::initializer_list<Entry> entries);

  const Attr* Find(std::string_view name) const;
  Attrs& Set(std::string_view name, Attr value);

  // The registry has checked names and types, so these do not fail on an op's own attributes.
  template <class T>
  const T& Get(std::string_view name) const {
    const T* value = std::get_if<T>(Find(name));
    if (value == nullptr) Fail(ErrorKind::kState, "no attribute '", name, "' of that type");
    return *value;
  }
  bool Bool(std::string_view name) const { return Get<bool>(name); }
  int64_t Int(std::string_view name) const { return Get<int64_t>(name); }
  double Float(std::string_view name) const { return Get<double>(name); }
  const std::string& String(std::string_view name) const { return Get<std::string>(name); }
  DType Type(std::string_view name) const { return DTypeNamed(String(name)); }
  int Axis(std::string_view name, int rank) const { return NormalizeAxis(Int(name), rank); }
  // A list of different axes, as a mask over `rank` axes.
  std::vector<bool> Axes(std::string_view name, int rank) const;

  std::span<const Entry> entries() const { return entries_ ? *entries_ : std::span<const Entry>(); }
  auto begin() const { return entries().begin(); }
  auto end() const { return entries().end(); }
  bool empty() const { return entries().empty(); }
  bool operator==(const Attrs& other) const;
  size_t Hash() const;

 private:
  std::shared_ptr<std::vector<Entry>> entries_;
};

inline Attr TypeAttr(DType dtype) { return std::string(Name(dtype)); }

// "a bool", "a list of integers".
std::string_view KindOf(const Attr& attr);
// axis=1, keepdim=true
std::ostream& operator<<(std::ostream& out, const Attrs& attrs);

inline size_t CombineHash(size_t seed, size_t value) {
  return (seed ^ value) * 0x9E3779B97F4A7C15 + (seed >> 29);
}

}  // namespace oarlock
