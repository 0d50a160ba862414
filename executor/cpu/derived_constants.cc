#include "executor/cpu/derived_constants.h"

#include <memory>
#include <utility>

#include "framework/platform/weak_table.h"

namespace oarlock {
namespace {

// Each plan makes its own copies of small constants, so those are told apart by their bytes. Larger
// ones are told apart by their addresses.
constexpr size_t kMostBytesInKey = 2048;

struct Derived {
  Tensor value;
  std::vector<Tensor> sources;  // Held, so that no other constant gets their addresses.
};

}  // namespace

Tensor DerivedConstant(std::string key, const std::vector<Tensor>& sources, const TensorType& type,
                       const std::function<void(std::byte*)>& compute) {
  static WeakTable<std::string, Derived> table;
  key += Str(" to ", type);
  for (const Tensor& source : sources) {
    key += Str(" from ", source.type(), ' ');
    if (source.bytes().size() <= kMostBytesInKey) {
      key.append(reinterpret_cast<const char*>(source.data()), source.bytes().size());
    } else {
      key += Str(static_cast<const void*>(source.data()));
    }
  }
  std::shared_ptr<Derived> derived = table.Find(key);
  if (derived == nullptr) {
    derived = std::make_shared<Derived>(Derived{Tensor(type), sources});
    compute(derived->value.data());
    derived = table.Add(key, derived);
  }
  return Tensor::Share(type, {derived, derived->value.data()});
}

}  // namespace oarlock
