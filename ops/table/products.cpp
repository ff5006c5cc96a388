#include <fmt/format.h>

#include "ops/table/definitions.h"

namespace samebits::ops::table {
namespace {

struct Operand {
  Operand(const Shape& shape, bool transposed) {
    if (shape.size() < 2) {
      throw Error(fmt::format("an operand has shape {} but needs two axes or more; reshape it", to_string(shape)));
    }
    batch.assign(shape.begin(), shape.end() - 2);
    rows = shape.end()[transposed ? -1 : -2];
    columns = shape.end()[transposed ? -2 : -1];
  }
  Shape batch;
  std::int64_t rows;
  std::int64_t columns;
};

std::string remedy(const Operand& a, const Operand& b, Types inputs) {
  if (a.columns == b.columns) return "transpose the second operand";
  if (a.rows == b.rows) return "transpose the first operand";
  if (a.rows == b.columns) return "swap the operands";
  return fmt::format("the shapes are {} and {}", to_string(inputs[0].shape), to_string(inputs[1].shape));
}

Type infer_matmul(const Attributes& attributes, Types inputs) {
  require_one_dtype(inputs[0], inputs[1]);
  require_numbers(inputs[0]);
  const Operand a(inputs[0].shape, attributes.transpose_a);
  const Operand b(inputs[1].shape, attributes.transpose_b);
  if (a.columns != b.rows) {
    throw Error(fmt::format("inner sizes differ ({} and {}); {}", a.columns, b.rows, remedy(a, b, inputs)));
  }
  if (!a.batch.empty() && !b.batch.empty() && a.batch != b.batch) {
    throw Error(fmt::format("leading axes differ ({} and {}); broadcast one operand to the other's", to_string(a.batch),
                            to_string(b.batch)));
  }
  Shape shape = a.batch.empty() ? b.batch : a.batch;
  shape.insert(shape.end(), {a.rows, b.columns});
  return {inputs[0].dtype, shape};
}

Value matmul(Value a, Value b, bool transpose_a, bool transpose_b) {
  return emit("matmul", {a, b}, {.transpose_a = transpose_a, .transpose_b = transpose_b});
}

Value as_one_matrix(Value x) {
  const Shape shape = x.shape();
  return reshape(x, {element_count({shape.begin(), shape.end() - 1}), shape.back()});
}

Value matmul_gradient(const Site& s) {
  const bool transpose_a = s.attributes.transpose_a;
  const bool transpose_b = s.attributes.transpose_b;
  Value g = s.g;
  Value other = s.operand(1 - s.wanted);
  if (s.wanted == 0) return transpose_a ? matmul(other, g, transpose_b, true) : matmul(g, other, false, !transpose_b);
  // Weights that a batch shares get one long product, not a product for each member and a sum.
  if (s.x.shape().size() == 2 && !transpose_a) {
    other = as_one_matrix(other);
    g = as_one_matrix(g);
  }
  return transpose_b ? matmul(g, other, true, transpose_a) : matmul(other, g, !transpose_a, false);
}

}  // namespace

std::vector<Op> product_ops() {
  return {{.name = "matmul",
           .kind = Kind::product,
           .arity = 2,
           .accumulates = true,
           .infer = infer_matmul,
           .gradient = gradient(matmul_gradient)}};
}

}  // namespace samebits::ops::table
