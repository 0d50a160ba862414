#include "framework/program/attrs.h"

#include <algorithm>
#include <array>
#include <functional>

namespace oarlock {
namespace {

constexpr int64_t kElementsShown = 6;
constexpr size_t kBytesHashed = 256;

void Print(std::ostream& out, bool value) { out << (value ? "true" : "false"); }
void Print(std::ostream& out, int64_t value) { out << value; }
void Print(std::ostream& out, double value) { out << value; }
void Print(std::ostream& out, const std::string& value) { out << value; }
void Print(std::ostream& out, const Ints& value) { out << Shape(value); }
void Print(std::ostream& out, const Tensor& value) {
  if (value.shape().rank() > 0) out << '[';
  for (int64_t i = 0; i < std::min(value.size(), kElementsShown); ++i) {
    if (i > 0) out << ", ";
    IsFloat(value.dtype()) ? out << value.At<double>(i) : out << value.At<int64_t>(i);
  }
  if (value.size() > kElementsShown) out << ", ...";
  if (value.shape().rank() > 0) out << ']';
}

template <class T>
size_t HashOf(const T& value) {
  return std::hash<T>()(value);
}
size_t HashOf(const Ints& value) {
  size_t hash = value.size();
  for (const int64_t item : value) hash = CombineHash(hash, item);
  return hash;
}
size_t HashOf(const Tensor& value) {
  return HashOf(std::string_view(reinterpret_cast<const char*>(value.data()),
                                 std::min(value.bytes().size(), kBytesHashed)));
}

}  // namespace

Attrs::Attrs(std::initializer_list<Entry> entries)
    : entries_(entries.size() == 0 ? nullptr : std::make_shared<std::vector<Entry>>(entries)) {}

bool Attrs::operator==(const Attrs& other) const {
  return entries_ == other.entries_ || std::ranges::equal(entries(), other.entries());
}

const Attr* Attrs::Find(std::string_view name) const {
  for (const auto& [key, value] : entries()) {
    if (key == name) return &value;
  }
  return nullptr;
}

Attrs& Attrs::Set(std::string_view name, Attr value) {
  if (entries_.use_count() != 1) entries_ = std::make_shared<std::vector<Entry>>(begin(), end());
  for (auto& [key, old] : *entries_) {
    if (key == name) {
      old = std::move(value);
      return *this;
    }
  }
  entries_->emplace_back(name, std::move(value));
  return *this;
}

std::vector<bool> Attrs::Axes(std::string_view name, int rank) const {
  std::vector<bool> mask(rank);
  for (const int64_t given : Get<Ints>(name)) {
    const int axis = NormalizeAxis(given, rank);
    Require(!mask[axis], "axis ", given, " is given twice");
    mask[axis] = true;
  }
  return mask;
}

size_t Attrs::Hash() const {
  size_t hash = 0;
  for (const Entry& entry : entries()) {
    hash = CombineHash(hash, std::visit([](const auto& v) { return HashOf(v); }, entry.second));
  }
  return hash;
}

std::string_view KindOf(const Attr& attr) {
  constexpr std::array<std::string_view, std::variant_size_v<Attr>> kKinds = {
      "a bool", "an integer", "a number", "a string", "a list of integers", "a tensor"};
  return kKinds[attr.index()];
}

std::ostream& operator<<(std::ostream& out, const Attrs& attrs) {
  const char* separator = "";
  for (const auto& [name, attr] : attrs) {
    out << std::exchange(separator, ", ") << name << '=';
    std::visit([&](const auto& value) { Print(out, value); }, attr);
  }
  return out;
}

}  // namespace oarlock
