#include <fmt/format.h>

#include "ops/table/definitions.h"

namespace samebits::ops::table {
namespace {

Type infer_gather(const Attributes& /*attributes*/, Types inputs) {
  const Type& x = inputs[0];
  const Type& indices = inputs[1];
  if (x.shape.empty()) throw Error("a scalar has no rows to index");
  if (indices.dtype != DType::int32 && indices.dtype != DType::int64) {
    throw Error(fmt::format("indices must be int32 or int64 but are {}; cast them", name(indices.dtype)));
  }
  Shape shape = indices.shape;
  shape.insert(shape.end(), x.shape.begin() + 1, x.shape.end());
  return {x.dtype, shape};
}

Type infer_scatter_add(const Attributes& attributes, Types inputs) {
  const Type rows = infer_gather(attributes, inputs);
  require_one_dtype(inputs[0], inputs[2]);
  require_numbers(inputs[0]);
  if (inputs[2].shape != rows.shape) {
    throw Error(fmt::format("updates have shape {} but need {}: one row of {} for each index",
                            to_string(inputs[2].shape), to_string(rows.shape), to_string(inputs[0].shape)));
  }
  return inputs[0];
}

Value gather_gradient(const Site& s) {
  return emit("scatter_add", {broadcast_to(s.x.constant(0), s.x.shape()), s.operand(1), s.g});
}

Value scatter_add_gradient(const Site& s) { return s.wanted == 0 ? s.g : emit("gather", {s.g, s.operand(1)}); }

}  // namespace

std::vector<Op> indexing_ops() {
  return {
      {.name = "gather",
       .kind = Kind::indexing,
       .arity = 2,
       .infer = infer_gather,
       .gradient = gradient(gather_gradient)},
      {.name = "scatter_add",
       .kind = Kind::indexing,
       .arity = 3,
       .accumulates = true,
       .infer = infer_scatter_add,
       .gradient = gradient(scatter_add_gradient)},
  };
}

}  // namespace samebits::ops::table
