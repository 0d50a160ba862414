// The rows that kernels have overwritten in some tensors. A loop that changes a few rows of a large
// state in each iteration keeps this for its gradient, in place of a copy of the state.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <map>
#include <span>
#include <vector>

namespace oarlock {

class UndoLog {
 public:
  // Starts to record the changes to the tensor at this address.
  void Watch(const std::byte* tensor) { entries_[tensor].clear(); }
  // Stops watching the tensor, and returns its record.
  std::vector<std::byte> Take(const std::byte* tensor) {
    return std::move(entries_.extract(tensor).mapped());
  }

  // A kernel calls this before it changes those bytes of a tensor. Several threads may do so at
  // once, for different tensors.
  void Save(const std::byte* tensor, size_t offset, size_t bytes) {
    const auto found = entries_.find(tensor);
    if (found == entries_.end()) return;
    const Place place{offset, bytes};
    for (const auto part : {std::span(tensor + offset, bytes), std::as_bytes(std::span(&place, 1))})
      found->second.insert(found->second.end(), part.begin(), part.end());
  }

  // Gives the tensor the elements that it had when the record began. Returns false if it is no
  // record of such a tensor.
  static bool Undo(std::span<const std::byte> record, std::span<std::byte> tensor) {
    while (record.size() >= sizeof(Place)) {
      Place place{};
      std::memcpy(&place, record.last(sizeof(place)).data(), sizeof(place));
      if (place.bytes > std::min(record.size() - sizeof(place), tensor.size()) ||
          place.offset > tensor.size() - place.bytes)
        return false;
      const size_t start = record.size() - sizeof(place) - place.bytes;
      std::memcpy(tensor.data() + place.offset, record.data() + start, place.bytes);
      record = record.first(start);
    }
    return record.empty();
  }

 private:
  // In a record, this follows the old bytes that it describes.
  struct Place {
    size_t offset;
    size_t bytes;
  };

  std::map<const std::byte*, std::vector<std::byte>> entries_;
};

}  // namespace oarlock
