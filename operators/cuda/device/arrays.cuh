// Kernels on dense arrays. Each function is called once for every index `i` below a count, on any
// thread. Its arguments are in `w`, in the order in which it reads them. None uses atomics.
#pragma once

#include "elementwise.cuh"

template <class T>
void Zero(i64 i, Words w) {
  w.Array<T>()[i] = T{};
}

template <class T>
void Iota(i64 i, Words w) {
  w.Array<T>()[i] = static_cast<T>(i);
}

inline void RandomKey(i64, Words w) {
  i64* const key = w.Array<i64>();
  const i64* const state = w.Array<i64>();
  *key = Philox(state[0], state[1], ~static_cast<u64>(w.Number())).first;
}

template <class T>
void RandomUnit(i64 i, Words w) {
  constexpr int kPerCounter = 16 / sizeof(T);
  T* const out = w.Array<T>();
  const i64* const keys = w.Array<i64>();
  const i64 width = w.Number();
  const Philox bits(keys[i / width], i % width / kPerCounter, 0);
  const int place = i % width % kPerCounter;
  const u64 half = place < kPerCounter / 2 ? bits.first : bits.second;
  out[i] = kSingle<T> ? static_cast<T>(static_cast<u32>(half >> place % 2 * 32) >> 8) *
                            static_cast<T>(0x1p-24)
                      : static_cast<T>(half >> 11) * static_cast<T>(0x1p-53);
}

// Packs bools into bits, or unpacks them. `i` indexes the packed bytes.
template <bool kPack>
void Repack(i64 i, Words w) {
  u8& byte = w.Array<u8>()[i];
  u8* const bools = w.Array<u8>();
  const i64 columns = w.Number();
  const i64 bytes = (columns + 7) / 8;
  u8* const row = bools + i / bytes * columns;
  int bits = kPack ? 0 : byte;
  for (i64 j = i % bytes * 8; j < columns && j < i % bytes * 8 + 8; ++j) {
    if (kPack) bits |= (row[j] != 0) << j % 8;
    if (!kPack) row[j] = bits >> j % 8 & 1;
  }
  if (kPack) byte = bits;
}

template <class T>
void Gather(i64 i, Words w) {
  T* const out = w.Array<T>();
  const T* const table = w.Array<T>();
  const i64* const indices = w.Array<i64>();
  const i64 rows = w.Number();
  const i64 width = w.Number();
  const i64 row = indices[i / width];
  out[i] = row >= 0 && row < rows ? table[row * width + i % width] : T{};
}

template <class T>
T op_assign(T, T b) {
  return b;
}

// `order` is the permutation that sorts the indices. The thread at the start of a run of equal
// indices combines the whole run.
template <class T, Wide<T> (*kCombine)(Wide<T>, Wide<T>)>
void Scatter(i64 i, Words w) {
  T* const table = w.Array<T>();
  const i64* const indices = w.Array<i64>();
  const T* const rows = w.Array<T>();
  const i64* const order = w.Array<i64>();
  const i64 table_rows = w.Number();
  const i64 count = w.Number();
  const i64 width = w.Number();
  i64 place = i / width;
  const i64 row = indices[order[place]];
  if (row < 0 || row >= table_rows || (place > 0 && indices[order[place - 1]] == row)) return;
  Wide<T> value = Load(table + row * width + i % width);
  for (; place < count && indices[order[place]] == row; ++place)
    value = kCombine(value, Load(rows + order[place] * width + i % width));
  table[row * width + i % width] = value;
}

// Scans an [outer, length, inner] array along its middle axis. `i` indexes [outer, inner].
template <class T, bool kFactors>
void Scan(i64 i, Words w) {
  T* const y = w.Array<T>();
  const T* const terms = w.Array<T>();
  const T* const factors = w.Array<T>();
  const i64 length = w.Number();
  const i64 inner = w.Number();
  i64 at = i / inner * length * inner + i % inner;
  Wide<T> value = y[at] = terms[at];
  for (i64 k = 1; k < length; ++k) {
    at += inner;
    if (kFactors) value = op_multiply<Wide<T>>(factors[at], value);
    y[at] = value = op_add<Wide<T>>(value, terms[at]);
  }
}

// NaN comes after every number.
template <class T>
bool Precedes(T a, T b) {
  return a < b || (b != b && a == a);
}

template <class T>
void ArgMax(i64 i, Words w) {
  i64* const out = w.Array<i64>();
  const T* x = w.Array<T>();
  const i64 length = w.Number();
  const i64 inner = w.Number();
  x += i / inner * length * inner + i % inner;
  i64 best = 0;
  for (i64 k = 1; k < length; ++k)
    best = Precedes(Load(x + best * inner), Load(x + k * inner)) ? k : best;
  out[i] = best;
}

// One pass of a stable merge sort of each row, in which each element computes its own destination.
// If `runs` is 0 it sorts runs of kThreads elements. Otherwise it merges pairs of runs of that
// length.
template <class T>
void SortPass(i64 i, Words w) {
  i64* sorted = w.Array<i64>();
  const i64* order = w.Array<i64>();
  const T* x = w.Array<T>();
  const i64 length = w.Number();
  const i64 runs = w.Number();
  const bool descending = w.Number() != 0;
  const i64 own = i % length;
  sorted += i - own;
  order += i - own;
  x += i - own;
  const auto before = [&](i64 a, i64 b) {
    const T first = Load(x + (descending ? b : a));
    const T second = Load(x + (descending ? a : b));
    return Precedes(first, second) || (a < b && !Precedes(second, first));
  };
  if (runs == 0) {
    const i64 start = own - own % kThreads;
    i64 place = start;
    for (i64 k = start; k < length && k < start + kThreads; ++k) place += before(k, own);
    sorted[place] = own;
    return;
  }
  const i64 other = (own / runs ^ 1) * runs;
  i64 low = other;
  for (i64 high = other + runs < length ? other + runs : length; low < high;) {
    const i64 middle = (low + high) / 2;
    before(order[middle], order[own]) ? low = middle + 1 : high = middle;
  }
  sorted[own - own % (2 * runs) + own % runs + low - other] = order[own];
}

// The remaining functions take no index, and are called once by every thread.

// Reduces [outer, length, inner] to [outer, pieces, inner]. A block reduces one piece for several
// outputs, with `lanes` threads per output.
template <class Reduction, class T>
void ReducePieces(Words w) {
  T* const out = w.Array<T>();
  const T* const in = w.Array<T>();
  const i64 outputs = w.Number();
  const i64 length = w.Number();
  const i64 inner = w.Number();
  const i64 pieces = w.Number();
  const auto lanes = static_cast<int>(w.Number());
  const int spacing = kThreads / lanes;
  const int lane = threadIdx.x / spacing;
  const i64 piece = blockIdx.x % pieces;
  const i64 output = blockIdx.x / pieces * spacing + threadIdx.x % spacing;
  const i64 outer = output / inner;
  const i64 column = output % inner;
  const i64 end = output < outputs ? length * (piece + 1) / pieces : 0;
  T value = Reduction::Start();
  for (i64 k = length * piece / pieces + lane; k < end; k += lanes)
    value = Reduction::Combine(value, in[(outer * length + k) * inner + column]);
  value = ReduceLanes<Reduction>(value, lane, lanes, spacing);
  if (lane == 0 && output < outputs) out[(outer * pieces + piece) * inner + column] = value;
}

// Runs as a single block, so that it can report the first index that is out of range.
template <int kWords>
void CheckIndices(const Arguments<kWords>& arguments) {
  Words w = {arguments.words};
  i64* const out = w.Array<i64>();
  const i64* const indices = w.Array<i64>();
  const i64 size = *w.Array<i64>();
  const i64 count = w.Number();
  const i64 end = size + w.Number();
  const i64 exceptions = w.Number();
  i64 first = count;
  for (i64 i = threadIdx.x; i < count; i += kThreads) {
    const i64 index = out[i] = indices[i];
    bool allowed = index >= 0 && index < end;
    for (i64 k = 0; k < exceptions; ++k) allowed |= index == w.next[k];
    if (!allowed && i < first) first = i;
  }
  first = ReduceLanes<reduce_minimum<i64>>(first, threadIdx.x, kThreads, 1);
  if (threadIdx.x == 0 && first < count) {
    *arguments.failure = {
        arguments.kernel, arguments.step, arguments.segment_start, first, indices[first], size};
  }
}
