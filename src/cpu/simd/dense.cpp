#include "cpu/simd/vectors.h"

RONDO_SIMD_BEGIN
namespace {

// Leaves registers for a row of b and an element of a.
constexpr int kRegisterRows = HWY_TARGET == HWY_AVX3 ? 8 : 6;

// The operands of a product, from a row of a on: factor(row, k) times the vectors from line(k).
struct StridedFactors {
  Strided<const float> a;
  const float* b;

  HWY_INLINE float factor(int row, int64_t k) const {
    return a.data[row * a.row_stride + k * a.column_stride];
  }
  HWY_INLINE const float* line(int64_t k) const { return b + k * kStrip; }
  HWY_INLINE void skip(int rows) { a.data += rows * a.row_stride; }
};

struct ListedFactors {
  const float* a;
  const int32_t* rows;
  const Term* terms;
  const float* b;

  HWY_INLINE float factor(int row, int64_t k) const { return (a + terms[k].a)[rows[row]]; }
  HWY_INLINE const float* line(int64_t k) const { return b + terms[k].b; }
  HWY_INLINE void skip(int count) { rows += count; }
};

template <int kRows, typename Factors>
HWY_INLINE void multiply_rows(const Factors factors, int64_t inner, Strided<float> c, bool add) {
  Floats sums[kRows][kStripVectors];
  RONDO_UNROLL
  for (int i = 0; i < kRows * kStripVectors; ++i) sums[i / kStripVectors][i % kStripVectors] = Zero(kF32);
  for (int64_t k = 0; k < inner; ++k) {
    RONDO_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Floats value = splat(factors.factor(row, k));
      RONDO_UNROLL
      for (int i = 0; i < kStripVectors; ++i)
        sums[row][i] = MulAdd(value, LoadU(kF32, factors.line(k) + i * kLanes), sums[row][i]);
    }
  }
  RONDO_UNROLL
  for (int row = 0; row < kRows; ++row) {
    RONDO_UNROLL
    for (int i = 0; i < kStripVectors; ++i) {
      float* to = c.data + row * c.row_stride + i * kLanes;
      StoreU(add ? Add(sums[row][i], LoadU(kF32, to)) : sums[row][i], kF32, to);
    }
  }
}

// Takes kRows rows at a time, and what is left in smaller groups. Fewer than four cannot hide the latency of
// their sums, so eight are two fours.
template <int kRows, typename Factors>
void multiply_groups(Factors factors, int64_t rows, int64_t inner, Strided<float> c, bool add) {
  for (; rows >= kRows && (kRows != 6 || rows != 8); rows -= kRows, c.data += kRows * c.row_stride) {
    multiply_rows<kRows>(factors, inner, c, add);
    factors.skip(kRows);
  }
  if constexpr (kRows > 1) {
    if (rows > 0) multiply_groups<(kRows > 4 ? 4 : kRows / 2)>(factors, rows, inner, c, add);
  }
}

void multiply_strip(Strided<const float> a, int64_t rows, int64_t inner, const float* b, float* c,
                    int64_t c_stride, bool add) {
  multiply_groups<kRegisterRows>(StridedFactors{a, b}, rows, inner, {c, c_stride}, add);
}

void multiply_terms(const float* a, const int32_t* rows, int64_t row_count, const Term* terms,
                    int64_t term_count, const float* b, Strided<float> c, bool add) {
  multiply_groups<kRegisterRows>(ListedFactors{a, rows, terms, b}, row_count, term_count, c, add);
}

template <DType kType>
HWY_INLINE Floats load_as(const std::byte* from) {
  if constexpr (kType == DType::F16) return load_f16(kF32, from);
  if constexpr (kType == DType::BF16) return load_bf16(from);
  return LoadU(kF32, reinterpret_cast<const float*>(from));
}

// Four distant rows at a time, since a core reads faster from several places than from one.
template <DType kType>
void dot_rows(const std::byte* weights, int64_t row_stride, int64_t rows, const float* x, int64_t inner,
              float* y) {
  constexpr int64_t kBytes = kType == DType::F32 ? 4 : 2;
  constexpr int kRows = 4;
  constexpr int64_t kAhead = 1024;
  const int64_t whole = inner - inner % kLanes;
  const int64_t length = (rows + kRows - 1) / kRows;
  for (int64_t first = 0; first < length; ++first) {
    int64_t row[kRows];
    const std::byte* from[kRows];
    Floats sums[kRows];
    RONDO_UNROLL
    for (int i = 0; i < kRows; ++i) {
      row[i] = HWY_MIN(first + i * length, rows - 1);
      from[i] = weights + row[i] * row_stride * kBytes;
      sums[i] = Zero(kF32);
    }
    for (int64_t k = 0; k < whole; k += kLanes) {
      RONDO_UNROLL
      for (int i = 0; i < kRows; ++i) {
        if (k * kBytes % kCacheLine == 0) __builtin_prefetch(from[i] + k * kBytes + kAhead);
        sums[i] = MulAdd(load_as<kType>(from[i] + k * kBytes), LoadU(kF32, x + k), sums[i]);
      }
    }
    if (whole < inner) {
      const auto inside = FirstN(kF32, inner - whole);
      RONDO_UNROLL
      for (int i = 0; i < kRows; ++i) {
        const Floats terms = Mul(load_as<kType>(from[i] + whole * kBytes), LoadU(kF32, x + whole));
        sums[i] = Add(sums[i], IfThenElseZero(inside, terms));
      }
    }
    float products[kRows];
    StoreU(sum4(sums[0], sums[1], sums[2], sums[3]), kFour, products);
    RONDO_UNROLL
    for (int i = 0; i < kRows; ++i) y[row[i]] = products[i];
  }
}

void dot(DType type, const std::byte* weights, int64_t row_stride, int64_t rows, const float* x,
         int64_t inner, float* y) {
  if (type == DType::F16) return dot_rows<DType::F16>(weights, row_stride, rows, x, inner, y);
  if (type == DType::BF16) return dot_rows<DType::BF16>(weights, row_stride, rows, x, inner, y);
  dot_rows<DType::F32>(weights, row_stride, rows, x, inner, y);
}

void transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
               int64_t to_stride) {
  const int64_t whole_rows = rows - rows % 4;
  const int64_t whole_columns = columns - columns % 4;
  for (int64_t row = 0; row < whole_rows; row += 4) {
    for (int64_t column = 0; column < whole_columns; column += 4) {
      FourFloats v[4];
      RONDO_UNROLL
      for (int i = 0; i < 4; ++i) v[i] = LoadU(kFour, from + (row + i) * from_stride + column);
      transpose4(v[0], v[1], v[2], v[3]);
      RONDO_UNROLL
      for (int i = 0; i < 4; ++i) StoreU(v[i], kFour, to + (column + i) * to_stride + row);
    }
  }
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[column * to_stride + row] = from[row * from_stride + column];
    }
  }
}

void add_scaled(const float* x, float factor, int64_t count, float* y) {
  const hn::CappedTag<float, 8> d;
  for (int64_t i = 0; i < count; i += HWY_MIN(kLanes, 8)) {
    StoreU(MulAdd(LoadU(d, x + i), Set(d, factor), LoadU(d, y + i)), d, y + i);
  }
}

}  // namespace

const DenseRoutines kDenseRoutines = {multiply_strip, multiply_terms, dot, transpose, add_scaled};

RONDO_SIMD_END
