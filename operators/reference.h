// Dense arrays as Eigen sees them, for reference kernels.
#pragma once

#include <Eigen/Core>
#include <span>

#include "framework/program/reference_kernel.h"

namespace oarlock {

using Arrays = std::span<const DenseArray>;

template <class T>
auto AsVector(const DenseArray& array) {
  return Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>>(array.data<T>(), array.size);
}

// The `index`th of the row-major [rows, columns] tables that the array consists of.
template <class T>
auto AsTable(const DenseArray& array, int64_t rows, int64_t columns, int64_t index = 0) {
  using Table = Eigen::Array<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  return Eigen::Map<Table>(array.data<T>() + index * rows * columns, rows, columns);
}

}  // namespace oarlock
