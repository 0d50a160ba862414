// A vector that holds its first few elements in itself. A compile makes and drops many thousands of
// shapes and operand lists, and with std::vector a third of its time goes to the allocator.
//
// It has std::vector's interface and converts to and from one. Unlike with std::vector, a move may
// change the addresses of the elements.
#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <memory>
#include <new>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace oarlock {

template <class T, uint32_t kInline>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using size_type = size_t;
  using iterator = T*;
  using const_iterator = const T*;

  // NOLINTBEGIN(google-explicit-constructor, modernize-use-equals-default)
  SmallVector() {}
  explicit SmallVector(size_t count) { resize(count); }
  SmallVector(size_t count, T value) { resize(count, value); }
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    assign(first, last);
  }
  SmallVector(std::initializer_list<T> items) { assign(items.begin(), items.end()); }
  SmallVector(const std::vector<T>& items) { assign(items.begin(), items.end()); }
  operator std::vector<T>() const { return {begin(), end()}; }
  // NOLINTEND(google-explicit-constructor, modernize-use-equals-default)

  SmallVector(const SmallVector& other) { assign(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { Take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) assign(other.begin(), other.end());
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    Free();
    Take(other);
    return *this;
  }
  ~SmallVector() { Free(); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  const T* begin() const { return data_; }
  T* end() { return data_ + size_; }
  const T* end() const { return data_ + size_; }
  auto rbegin() { return std::reverse_iterator(end()); }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() { return std::reverse_iterator(begin()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  const T& at(size_t index) const {
    return index < size_ ? data_[index] : throw std::out_of_range("SmallVector::at");
  }
  T& front() { return *data_; }
  const T& front() const { return *data_; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t count) {
    if (count > capacity_) Grow(count);
  }
  void clear() { size_ = 0; }
  void resize(size_t count, T value = T()) {
    reserve(count);
    if (count > size_) std::uninitialized_fill(end(), data_ + count, value);
    size_ = static_cast<uint32_t>(count);
  }
  void assign(size_t count, T value) {
    clear();
    resize(count, value);
  }
  template <std::input_iterator Iterator>
  void assign(Iterator first, Iterator last) {
    clear();
    Append(first, last);
  }

  void push_back(T value) {
    reserve(size_t{size_} + 1);
    std::construct_at(data_ + size_++, value);
  }
  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    push_back(T(std::forward<Arguments>(arguments)...));
    return back();
  }
  void pop_back() { --size_; }

  T* insert(const T* at, T value) { return insert(at, 1, value); }
  T* insert(const T* at, size_t count, T value) {
    return Insert(at, [&] { resize(size_ + count, value); });
  }
  // The range must not be a part of this vector.
  template <std::input_iterator Iterator>
  T* insert(const T* at, Iterator first, Iterator last) {
    return Insert(at, [&] { Append(first, last); });
  }
  T* insert(const T* at, std::initializer_list<T> items) {
    return insert(at, items.begin(), items.end());
  }
  T* erase(const T* at) { return erase(at, at + 1); }
  T* erase(const T* first, const T* last) {
    T* const gap = data_ + (first - data_);
    size_ = static_cast<uint32_t>(std::copy(last, std::as_const(*this).end(), gap) - data_);
    return gap;
  }
  template <class Test>
  void EraseIf(const Test& test) {
    erase(std::remove_if(begin(), end(), test), end());
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [](const T& x, const T& y) { return x == y; });
  }
  friend std::strong_ordering operator<=>(const SmallVector& a, const SmallVector& b) {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  template <class Iterator>
  void Append(Iterator first, Iterator last) {
    if constexpr (std::forward_iterator<Iterator>) reserve(size_ + std::distance(first, last));
    for (; first != last; ++first) emplace_back(*first);
  }

  // Moves what `append` adds to the position `at`.
  template <class Function>
  T* Insert(const T* at, const Function& append) {
    const auto position = at - data_;
    const size_t old_size = size_;
    append();
    std::rotate(data_ + position, data_ + old_size, end());
    return data_ + position;
  }

  [[gnu::noinline]] void Grow(size_t count) {
    constexpr size_t kMost = std::numeric_limits<uint32_t>::max();
    if (count > kMost) throw std::bad_alloc();
    count = std::clamp(2 * size_t{capacity_}, count, kMost);
    T* const grown = std::allocator<T>().allocate(count);
    std::uninitialized_copy(begin(), end(), grown);
    Free();
    data_ = grown;
    capacity_ = static_cast<uint32_t>(count);
  }

  void Free() {
    if (data_ != inline_) std::allocator<T>().deallocate(data_, capacity_);
  }

  void Take(SmallVector& other) {
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, kInline);
    data_ = std::exchange(other.data_, other.inline_);
    if (capacity_ > kInline) return;
    data_ = inline_;
    for (uint32_t i = 0; i < size_ && i < kInline; ++i)
      std::construct_at(inline_ + i, other.inline_[i]);
  }

  T* data_ = inline_;
  uint32_t size_ = 0;
  uint32_t capacity_ = kInline;
  union {
    T inline_[kInline];  // NOLINT(modernize-avoid-c-arrays)
  };
};

}  // namespace oarlock
