// The CPU's primitives. See Backend for what they take.
#pragma once

#include "ops/backend.h"
#include "ops/cpu/workers.h"

namespace samebits::ops::cpu {

std::vector<Tensor> map(Workers& workers, const Program& program, std::span<const Tensor> inputs);
Tensor reduce(Workers& workers, Numerics numerics, Reducer reducer, const Tensor& x, Extent extent, const Type& result);
Tensor gather(Workers& workers, const Tensor& x, const Tensor& indices, const Type& result);
Tensor scatter_add(Workers& workers, Numerics numerics, const Tensor& x, const Tensor& indices, const Tensor& updates);
Tensor assemble(Workers& workers, std::span<const Piece> pieces, bool padded, const Type& result);
Tensor draw(Workers& workers, const rng::Draw& draw, const Shape& shape);

// Writes elements [first, first + count) of a broadcast, in order. The innermost stride is 0 or 1.
void expand(const std::byte* source, std::size_t element_size, std::span<const Axis> axes, std::int64_t first,
            std::int64_t count, std::byte* out);

std::unique_ptr<Device> open(Numerics numerics, int threads);

}  // namespace samebits::ops::cpu
