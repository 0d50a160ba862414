// Copies between strided tables.
#if defined(OARLOCK_CPU_COPY_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)  // Once for each instruction set.
#ifdef OARLOCK_CPU_COPY_INL_H_
#undef OARLOCK_CPU_COPY_INL_H_
#else
#define OARLOCK_CPU_COPY_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <type_traits>

#include "operators/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace oarlock::cpu::HWY_NAMESPACE {

template <class T>
struct Strided {
  Strided Transposed() const { return {first, column_stride, row_stride}; }
  Strided From(int64_t row) const { return {first + row * row_stride, row_stride, column_stride}; }

  T* first;
  int64_t row_stride;
  int64_t column_stride;
};

#if HWY_TARGET != HWY_SCALAR
// `to` has dense rows and `from` dense columns. There are at least kSide rows and a vector of
// columns, and the last squares overlap those before them.
template <class D, class T>
HWY_NOINLINE void TransposeTable(D d, Strided<T> to, Strided<T> from, int64_t rows,
                                 int64_t columns) {
  constexpr int64_t kWidth = hn::MaxLanes(D());
  std::array<int64_t, kWidth> offsets;
  for (int64_t j = 0; j < kWidth; ++j) offsets[j] = j * from.column_stride;
  // A band of rows takes whole cache lines of `from`.
  for (int64_t band = 0; band < rows; band += kLine<T>) {
    for (int64_t next_column = 0; next_column < columns; next_column += kWidth) {
      const int64_t j = std::min(next_column, columns - kWidth);
      for (int64_t next = band; next < std::min(rows, band + kLine<T>); next += kSide<T>) {
        const int64_t i = std::min(next, rows - kSide<T>);
        std::array<hn::Vec<D>, kSide<T>> square;
#pragma GCC unroll 4
        for (int64_t k = 0; k < kSide<T>; ++k)
          square[k] = LoadBlocks(d, from.first + i + j * from.column_stride, offsets.data() + k);
        square = TransposeSquares<T>(square);
#pragma GCC unroll 4
        for (int64_t k = 0; k < kSide<T>; ++k)
          hn::StoreU(square[k], d, to.first + (i + k) * to.row_stride + j);
      }
    }
  }
}
#endif

// Returns false if the tables are not of that kind, or are too small.
template <class T>
HWY_INLINE bool TryTranspose([[maybe_unused]] Strided<T> to, [[maybe_unused]] Strided<T> from,
                             [[maybe_unused]] int64_t rows, [[maybe_unused]] int64_t columns) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (sizeof(T) >= 4) {
    if (to.column_stride != 1 || from.row_stride != 1 || std::min(rows, columns) < kSide<T>)
      return false;
    columns >= kLanes<T> ? TransposeTable(Tag<T>(), to, from, rows, columns)
                         : TransposeTable(hn::CappedTag<T, kSide<T>>(), to, from, rows, columns);
    return true;
  }
#endif
  return false;
}

// The compiler vectorises the loop where the strides are constants.
template <class T, class ToStride, class FromStride>
HWY_INLINE void CopyRows(Strided<T> to, ToStride to_stride, Strided<T> from, FromStride from_stride,
                         int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    T* const HWY_RESTRICT out = to.From(i).first;
    const T* const HWY_RESTRICT in = from.From(i).first;
    for (int64_t j = 0; j < columns; ++j) out[j * to_stride] = in[j * from_stride];
  }
}

template <int64_t kStride>
inline constexpr std::integral_constant<int64_t, kStride> kFixed;

template <class T>
HWY_NOINLINE void CopyByRows(Strided<T> to, Strided<T> from, int64_t rows, int64_t columns) {
  const int64_t stride = to.column_stride == 1 ? from.column_stride : 0;
  if (stride == -1) return CopyRows(to, kFixed<1>, from, kFixed<-1>, rows, columns);
  if (stride == 2) return CopyRows(to, kFixed<1>, from, kFixed<2>, rows, columns);
  if (stride == 3) return CopyRows(to, kFixed<1>, from, kFixed<3>, rows, columns);
  CopyRows(to, to.column_stride, from, from.column_stride, rows, columns);
}

// Rows of fewer columns are copied a column at a time.
inline constexpr int64_t kNarrowTable = 5;

// The tables do not overlap. T is an unsigned integer, so that every type of one size shares this.
template <class T>
HWY_NOINLINE void CopyTable(Strided<T> to, Strided<T> from, int64_t rows, int64_t columns) {
  if (TryTranspose(to, from, rows, columns) ||
      TryTranspose(to.Transposed(), from.Transposed(), columns, rows))
    return;
  if (columns >= kNarrowTable || rows <= columns) return CopyByRows(to, from, rows, columns);
  constexpr int64_t kRowsInL1 = 256;
  for (int64_t row = 0; row < rows; row += kRowsInL1) {
    CopyByRows(to.From(row).Transposed(), from.From(row).Transposed(), columns,
               std::min(kRowsInL1, rows - row));
  }
}

template <class T>
HWY_INLINE Strided<hwy::UnsignedFromSize<sizeof(T)>> TableOf(const VectorStep& step,
                                                             std::byte* const* pointers,
                                                             size_t index) {
  const VectorStep::Operand& operand = step.operands[index];
  return {reinterpret_cast<hwy::UnsignedFromSize<sizeof(T)>*>(pointers[operand.pointer]),
          operand.row_stride, operand.column_stride};
}

}  // namespace oarlock::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
