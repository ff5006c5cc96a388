#include "ops/nn/attention.h"

#include <cmath>

#include "ops/cpu/arithmetic.h"
#include "ops/nn/softmax.h"

namespace samebits::ops::nn {
namespace {

// Queries are taken in blocks, whose scores stay in the cache. The size changes no result.
constexpr int64_t kQueryBlock = 48;

template <class T>
struct Matrix {
  T* data;
  int64_t row;
  int64_t column = 1;

  T& operator()(int64_t i, int64_t j) const { return data[i * row + j * column]; }
  Matrix from_row(int64_t i) const { return {data + i * row, row, column}; }
  Matrix transposed() const { return {data, column, row}; }
};

template <class T>
class Attention {
 public:
  Attention(const Array& query, const Array& key, const Array& value, const OptionalArray& mask, bool causal,
            double scale)
      : query_(query), key_(key), value_(value), mask_(mask), causal_(causal), scale_(scale) {
    for (const Array* array : {&query, &key, &value}) require(array->rank() == 4, "attention takes four dimensions");
    batch_ = query.shape[0];
    heads_ = query.shape[1];
    queries_ = query.shape[2];
    features_ = query.shape[3];
    keys_ = key.shape[2];
    require(key.shape[1] > 0 && heads_ % key.shape[1] == 0, "the heads of the keys must divide those of the queries");
    require(keys_ > 0 && features_ > 0, "attention needs keys and features");
    sharing_ = heads_ / key.shape[1];
    require_shape(key, {batch_, key.shape[1], keys_, features_});
    require_shape(value, key.shape);
    if (mask_) {
      require(mask_->dtype == query.dtype, "the mask must have the dtype of the query");
      mask_->strides = broadcast_strides(*mask_, {batch_, heads_, queries_, keys_});
    }
    loops_ = score_loops(query.dtype);
    // The extra vector keeps rows from competing for the same sets of the cache.
    score_row_ = (ceil_divide(keys_, kScorePadding) | 1) * kScorePadding;
  }

  void forward(Workers& workers, const Array& out, const Array& log_totals) const {
    require_shape(out, query_.shape);
    require_shape(log_totals, {batch_, heads_, queries_});
    const int64_t rows = std::min(kQueryBlock, queries_);
    workers.split(batch_ * heads_, cost_of_head(), [&](int64_t begin, int64_t end) {
      const auto room = scratch<T>((rows + 1) * score_row_ + rows * features_ + features_ * score_row_);
      for (int64_t head = begin; head < end; ++head)
        forward_head(head / heads_, head % heads_, out, log_totals, room.get());
    });
  }

  struct Gradients {
    const Array &query, &key, &value, &out;
  };

  void backward(Workers& workers, const Gradients& gradients, const Array& out, const Array& log_totals) const {
    for (const Array* array : {&gradients.query, &gradients.out, &out}) require_shape(*array, query_.shape);
    for (const Array* array : {&gradients.key, &gradients.value}) require_shape(*array, key_.shape);
    require_shape(log_totals, {batch_, heads_, queries_});
    const int64_t key_heads = key_.shape[1];
    const int64_t rows = std::min(kQueryBlock, queries_);
    workers.split(batch_ * key_heads, 3 * sharing_ * cost_of_head(), [&](int64_t begin, int64_t end) {
      const int64_t size = keys_ * features_;
      const int64_t working = 2 * (rows + features_) * score_row_ + rows * features_;
      const auto room = scratch<T>(working + 2 * size);
      T* sums = room.get() + working;  // the gradients of the keys, then of the values
      for (int64_t task = begin; task < end; ++task) {
        const int64_t member = task / key_heads;
        const int64_t key_head = task % key_heads;
        std::fill_n(sums, 2 * size, T{0});
        for (int64_t head = key_head * sharing_; head < (key_head + 1) * sharing_; ++head) {
          backward_head(member, head, gradients, out, log_totals, room.get(), sums);
        }
        copy_rows(sums, keys_, head_of(gradients.key, member, key_head));
        copy_rows(sums + size, keys_, head_of(gradients.value, member, key_head));
      }
    });
  }

 private:
  void require_shape(const Array& array, const Shape& shape) const {
    require(array.dtype == query_.dtype, "the tensors of attention must have one dtype");
    require(array.shape == shape, "the shapes of the tensors of attention do not match");
  }

  int64_t cost_of_head() const { return (queries_ + 4) * keys_ * (features_ / 4 + 8); }

  static Matrix<T> head_of(const Array& array, int64_t member, int64_t head) {
    return {array.as<T>() + member * array.strides[0] + head * array.strides[1], array.strides[2],
            array.strides.back()};
  }

  void multiply(int64_t m, int64_t n, int64_t k, Matrix<T> a, Matrix<T> b, T* c, int64_t c_row, bool resume) const {
    Workers alone;
    cpu::multiply(alone, query_.dtype, {1, m, n, k, {0, a.row, a.column}, {0, b.row, b.column}},
                  {.a = a.data, .b = b.data, .c = c, .c_row = c_row, .resume = resume});
  }

  // A head's keys or values as columns. Where several blocks of queries read them, they are transposed only once.
  Matrix<T> as_columns(Matrix<T> rows, T* room) const {
    if (queries_ <= kQueryBlock || rows.column != 1) return rows.transposed();
    cpu::transpose(query_.dtype, rows.data, keys_, features_, rows.row, room, score_row_);
    return {room, score_row_};
  }

  void copy_rows(const T* dense, int64_t rows, Matrix<T> to) const {
    for (int64_t i = 0; i < rows; ++i, dense += features_) {
      if (to.column == 1) std::copy_n(dense, features_, &to(i, 0));
      for (int64_t j = 0; to.column != 1 && j < features_; ++j) to(i, j) = dense[j];
    }
  }

  int64_t keys_seen_by(int64_t query) const { return causal_ ? std::min(query + 1, keys_) : keys_; }

  Scores scores_of(int64_t member, int64_t head, int64_t query, T* values, int64_t length) const {
    Scores scores{values, length, keys_seen_by(query), scale_};
    if (mask_) {
      scores.mask = head_of(*mask_, member, head).from_row(query).data;
      scores.mask_stride = mask_->strides[3];
    }
    return scores;
  }

  // A weight of 0 times a non-finite value is NaN. So a row that contains a NaN is summed again without its zero-weight
  // terms.
  void leave_out_masked(const T* weights, int64_t count, Matrix<T> values, T* row) const {
    std::fill_n(row, features_, T{0});
    for (int64_t l = 0; l < count; ++l) {
      for (int64_t j = 0; weights[l] != 0 && j < features_; ++j) row[j] = std::fma(weights[l], values(l, j), row[j]);
    }
  }

  void forward_head(int64_t member, int64_t head, const Array& out, const Array& log_totals, T* room) const {
    const int64_t block = std::min(kQueryBlock, queries_);
    const Matrix<T> scores{room + score_row_, score_row_};
    T* columns = &scores(block, 0);
    T* mixed = columns + features_ * score_row_;
    const Matrix<T> keys = as_columns(head_of(key_, member, head / sharing_), columns);
    const Matrix<T> values = head_of(value_, member, head / sharing_);
    for (int64_t first = 0; first < queries_; first += block) {
      const int64_t rows = std::min(block, queries_ - first);
      const int64_t seen = keys_seen_by(first + rows - 1);
      multiply(rows, seen, features_, head_of(query_, member, head).from_row(first), keys, scores.data, scores.row,
               false);
      Normaliser normalisers[kQueryBlock];
      for (int64_t i = 0; i < rows; ++i) {
        normalisers[i] = loops_.normalise(scores_of(member, head, first + i, &scores(i, 0), seen), room);
      }
      multiply(rows, features_, seen, scores, values, mixed, features_, false);
      if (!loops_.settle(mixed, rows * features_)) {
        for (int64_t i = 0; i < rows; ++i) leave_out_masked(&scores(i, 0), seen, values, mixed + i * features_);
        loops_.settle(mixed, rows * features_);
      }
      loops_.log_totals(normalisers, rows, &head_of(log_totals, member, head)(first, 0), log_totals.strides[2]);
      copy_rows(mixed, rows, head_of(out, member, head).from_row(first));
    }
  }

  void backward_head(int64_t member, int64_t head, const Gradients& gradients, const Array& out,
                     const Array& log_totals, T* room, T* sums) const {
    const int64_t block = std::min(kQueryBlock, queries_);
    const Matrix<T> scores{room, score_row_};
    const Matrix<T> slopes = scores.from_row(block);
    T* columns = &slopes(block, 0);
    T* query_rows = columns + 2 * features_ * score_row_;
    const Matrix<T> keys = head_of(key_, member, head / sharing_);
    const Matrix<T> key_columns = as_columns(keys, columns);
    const Matrix<T> value_columns =
        as_columns(head_of(value_, member, head / sharing_), columns + features_ * score_row_);
    for (int64_t first = 0; first < queries_; first += block) {
      const int64_t rows = std::min(block, queries_ - first);
      const int64_t seen = keys_seen_by(first + rows - 1);
      const Matrix<T> queries = head_of(query_, member, head).from_row(first);
      const Matrix<T> g = head_of(gradients.out, member, head).from_row(first);
      const Matrix<T> results = head_of(out, member, head).from_row(first);
      multiply(rows, seen, features_, queries, key_columns, scores.data, scores.row, false);
      multiply(rows, seen, features_, g, value_columns, slopes.data, slopes.row, false);
      for (int64_t i = 0; i < rows; ++i) {
        const double expected = loops_.dot(&g(i, 0), g.column, &results(i, 0), results.column, features_);
        loops_.differentiate(scores_of(member, head, first + i, &scores(i, 0), seen),
                             head_of(log_totals, member, head)(first + i, 0), expected, &slopes(i, 0));
      }
      multiply(rows, features_, seen, slopes, keys, query_rows, features_, false);
      copy_rows(query_rows, rows, head_of(gradients.query, member, head).from_row(first));
      multiply(seen, features_, rows, slopes.transposed(), queries, sums, features_, true);
      multiply(seen, features_, rows, scores.transposed(), g, sums + keys_ * features_, features_, true);
    }
  }

  const Array &query_, &key_, &value_;
  OptionalArray mask_;
  bool causal_;
  double scale_;
  int64_t batch_ = 0, heads_ = 0, queries_ = 0, keys_ = 0, features_ = 0;
  int64_t sharing_ = 1;  // heads of queries for each head of keys
  int64_t score_row_ = 0;
  ScoreLoops loops_{};
};

}  // namespace

void attention(Workers& workers, const Array& out, const Array& log_totals, const Array& query, const Array& key,
               const Array& value, const OptionalArray& mask, bool causal, double scale) {
  with_real_type(query.dtype, [&]<class T>(T) {
    Attention<T>(query, key, value, mask, causal, scale).forward(workers, out, log_totals);
  });
}

void attention_backward(Workers& workers, const Array& query_gradient, const Array& key_gradient,
                        const Array& value_gradient, const Array& gradient, const Array& out, const Array& log_totals,
                        const Array& query, const Array& key, const Array& value, const OptionalArray& mask,
                        bool causal, double scale) {
  with_real_type(query.dtype, [&]<class T>(T) {
    Attention<T>(query, key, value, mask, causal, scale)
        .backward(workers, {query_gradient, key_gradient, value_gradient, gradient}, out, log_totals);
  });
}

}  // namespace samebits::ops::nn
