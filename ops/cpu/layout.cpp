// Strided copies. Runs of adjacent elements are copied here, and every other arrangement by xtensor.
#include <array>
#include <cstring>

#if __has_include(<xtensor/containers/xadapt.hpp>)  // from xtensor 0.26
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/views/xstrided_view.hpp>
#else
#include <xtensor/xadapt.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xstrided_view.hpp>
#endif

#include "ops/cpu/kernels.h"
#include "ops/host.h"

namespace samebits::ops::cpu {
namespace {

// Steps through the runs of the innermost axis.
class Runs {
 public:
  Runs(std::span<const Axis> axes, std::int64_t first) : outer_(axes.first(axes.size() - 1)) {
    for (std::size_t i = outer_.size(); i-- > 0; first /= outer_[i].length) {
      position_[i] = first % outer_[i].length;
      move(i, position_[i]);
    }
  }

  void next() {
    for (std::size_t i = outer_.size(); i-- > 0;) {
      move(i, 1);
      if (++position_[i] < outer_[i].length) return;
      move(i, -std::exchange(position_[i], 0));
    }
  }

  std::int64_t from = 0;
  std::int64_t to = 0;

 private:
  void move(std::size_t axis, std::int64_t steps) {
    from += steps * outer_[axis].from;
    to += steps * outer_[axis].to;
  }

  std::span<const Axis> outer_;
  std::array<std::int64_t, kMaxRank> position_;
};

template <class Bits>
void copy_run(const Bits* source, std::int64_t stride, std::int64_t count, Bits* out) {
  if (stride == 0) {
    std::fill_n(out, count, *source);
  } else {
    std::copy_n(source, count, out);
  }
}

template <class Bits>
auto view_of(Bits* data, std::int64_t size, const std::vector<Axis>& axes, std::int64_t Axis::*stride,
             std::int64_t offset) {
  xt::svector<std::size_t> shape;
  xt::svector<std::ptrdiff_t> strides;
  for (const Axis& axis : axes) {
    shape.push_back(axis.length);
    strides.push_back(axis.*stride);
  }
  const std::array<std::size_t, 1> flat = {static_cast<std::size_t>(size)};
  return xt::strided_view(xt::adapt(std::move(data), flat[0], xt::no_ownership(), flat), std::move(shape),
                          std::move(strides), offset, xt::layout_type::dynamic);
}

template <class Bits>
void copy_piece(Workers& workers, const Piece& piece, const Blank& out) {
  const Bits* source = values_of<Bits>(*piece.source);
  const Axis& inner = piece.axes.back();
  if (inner.to != 1 || (inner.from != 0 && inner.from != 1)) {
    auto target = view_of(out.as<Bits>(), out.tensor.size(), piece.axes, &Axis::to, piece.to);
    xt::noalias(target) = view_of(source, piece.source->size(), piece.axes, &Axis::from, piece.from);
    return;
  }
  std::int64_t count = 1;
  for (const Axis& axis : piece.axes) count *= axis.length;
  workers.split(count / inner.length, inner.length + 8, [&](std::int64_t begin, std::int64_t end) {
    for (Runs runs(piece.axes, begin); begin < end; ++begin, runs.next()) {
      copy_run(source + piece.from + runs.from, inner.from, inner.length, out.as<Bits>() + piece.to + runs.to);
    }
  });
}

}  // namespace

void expand(const std::byte* source, std::size_t element_size, std::span<const Axis> axes, std::int64_t first,
            std::int64_t count, std::byte* out) {
  with_element_size(element_size, [&]<class Bits>(Bits) {
    const Axis& inner = axes.back();
    Bits* next = reinterpret_cast<Bits*>(out);
    std::int64_t skipped = first % inner.length;
    for (Runs runs(axes, first / inner.length); count > 0; runs.next(), skipped = 0) {
      const std::int64_t taken = std::min(count, inner.length - skipped);
      copy_run(reinterpret_cast<const Bits*>(source) + runs.from + skipped * inner.from, inner.from, taken, next);
      next += taken;
      count -= taken;
    }
  });
}

Tensor assemble(Workers& workers, std::span<const Piece> pieces, bool padded, const Type& result) {
  Blank out(result);
  if (padded) std::memset(out.data, 0, byte_count(result));
  for (const Piece& piece : pieces) {
    with_element_size(size_of(result.dtype), [&]<class Bits>(Bits) { copy_piece<Bits>(workers, piece, out); });
  }
  return std::move(out.tensor);
}

}  // namespace samebits::ops::cpu
