#include "ops/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ops/formulas.h"
#include "ops/host.h"

namespace samebits::ops {
namespace {

using portable::Formula;

constexpr std::array<std::string_view, 7> kNames = {"bool",     "int32",   "int64",  "float16",
                                                    "bfloat16", "float32", "float64"};

template <class Integer, class Value>
Integer to_integer(Value value, DType dtype) {
  const long double rounded = std::nearbyint(static_cast<long double>(value));
  if (rounded >= std::numeric_limits<Integer>::min() && rounded <= std::numeric_limits<Integer>::max()) {
    return static_cast<Integer>(rounded);
  }
  throw Error(fmt::format("{} does not fit {}", value, name(dtype)));
}

template <class Value>
Tensor from_values(const Type& type, std::span<const Value> values) {
  if (std::ssize(values) != element_count(type.shape)) {
    throw Error(fmt::format("{} takes {} values, not {}", to_string(type), element_count(type.shape), values.size()));
  }
  constexpr bool kInteger = std::is_integral_v<Value>;
  using ToFloat16 = Formula<kInteger ? portable::integer_to_float16 : portable::real_to_float16>;
  using ToBfloat16 = Formula<kInteger ? portable::integer_to_bfloat16 : portable::real_to_bfloat16>;
  Blank out(type);
  const auto store = [&](auto convert) {
    std::transform(values.begin(), values.end(), out.as<decltype(convert(Value{}))>(), convert);
    return std::move(out.tensor);
  };
  switch (type.dtype) {
    case DType::boolean:
      return store([](Value x) -> std::uint8_t { return x != 0; });
    case DType::int32:
      return store([](Value x) { return to_integer<std::int32_t>(x, DType::int32); });
    case DType::int64:
      return store([](Value x) { return to_integer<std::int64_t>(x, DType::int64); });
    case DType::float16:
      return store([](Value x) -> std::uint16_t { return portable::float16_bits(ToFloat16::apply(x, x)); });
    case DType::bfloat16:
      return store([](Value x) -> std::uint16_t { return portable::bfloat16_bits(ToBfloat16::apply(x, x)); });
    case DType::float32:
      return store([](Value x) { return static_cast<float>(x); });
    default:
      return store([](Value x) { return static_cast<double>(x); });
  }
}

template <class Bits>
Tensor replace_nans(const Tensor& tensor, Bits infinity, Bits canonical) {
  const std::span<const Bits> bits(values_of<Bits>(tensor), tensor.size());
  const auto is_nan = [=](Bits x) { return static_cast<Bits>(x & (std::numeric_limits<Bits>::max() >> 1)) > infinity; };
  // The sum overflows into the sign bit for a NaN. This form has no early exit, so it vectorises.
  const Bits magnitude = std::numeric_limits<Bits>::max() >> 1;
  Bits seen = 0;
  for (const Bits x : bits) seen |= static_cast<Bits>((x & magnitude) + (magnitude - infinity));
  if (seen <= magnitude) return tensor;
  Blank out(tensor.type());
  std::replace_copy_if(bits.begin(), bits.end(), out.as<Bits>(), is_nan, canonical);
  return std::move(out.tensor);
}

}  // namespace

std::string_view name(DType dtype) { return kNames.at(static_cast<std::size_t>(dtype)); }

std::optional<DType> parse_dtype(std::string_view text) {
  const auto* found = std::find(kNames.begin(), kNames.end(), text);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<DType>(found - kNames.begin());
}

std::int64_t element_count(const Shape& shape) {
  if (shape.size() > kMaxRank) throw Error(fmt::format("a tensor has at most {} axes, not {}", kMaxRank, shape.size()));
  // The other axes of an empty tensor are checked too, since their products are the strides.
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t length : shape) {
    if (length < 0) throw Error(fmt::format("shape {} has a negative size", to_string(shape)));
    empty = empty || length == 0;
    if (length > kMaxElements || (count *= std::max<std::int64_t>(length, 1)) > kMaxElements) {
      throw Error(
          fmt::format("shape {} is too large; a tensor has at most {} elements", to_string(shape), kMaxElements));
    }
  }
  return empty ? 0 : count;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const std::int64_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return "[" + text + "]";
}

std::string to_string(const Type& type) { return std::string(name(type.dtype)) + to_string(type.shape); }

// The four below take their type by value, as the constructor does.
// NOLINTBEGIN(performance-unnecessary-value-param)
Tensor Tensor::from_bytes(Type type, std::span<const std::byte> bytes) {
  if (bytes.size() != byte_count(type)) {
    throw Error(fmt::format("{} takes {} bytes, not {}", to_string(type), byte_count(type), bytes.size()));
  }
  Blank out(type);
  if (type.dtype == DType::boolean) {
    std::transform(bytes.begin(), bytes.end(), out.as<std::uint8_t>(), [](std::byte x) { return x != std::byte{0}; });
  } else {
    std::copy(bytes.begin(), bytes.end(), out.data);
  }
  return std::move(out.tensor);
}

Tensor Tensor::from_doubles(Type type, std::span<const double> values) { return from_values(type, values); }

Tensor Tensor::from_integers(Type type, std::span<const std::int64_t> values) { return from_values(type, values); }

Tensor Tensor::full(Type type, double value) {
  Tensor element = from_doubles({type.dtype, {}}, {&value, 1});
  if (type.shape.empty()) return element;
  Blank out(type);
  with_element_size(size_of(type.dtype), [&]<class Bits>(Bits) {
    std::fill_n(out.as<Bits>(), out.tensor.size(), *values_of<Bits>(element));
  });
  return std::move(out.tensor);
}
// NOLINTEND(performance-unnecessary-value-param)

double Tensor::double_at(std::int64_t index) const {
  switch (dtype()) {
    case DType::float16:
      return portable::float16_value(values_of<std::uint16_t>(*this)[index]);
    case DType::bfloat16:
      return portable::bfloat16_value(values_of<std::uint16_t>(*this)[index]);
    case DType::float32:
      return values_of<float>(*this)[index];
    case DType::float64:
      return values_of<double>(*this)[index];
    default:
      return static_cast<double>(integer_at(index));
  }
}

std::int64_t Tensor::integer_at(std::int64_t index) const {
  switch (dtype()) {
    case DType::boolean:
      return values_of<std::uint8_t>(*this)[index];
    case DType::int32:
      return values_of<std::int32_t>(*this)[index];
    case DType::int64:
      return values_of<std::int64_t>(*this)[index];
    default:
      return Formula<portable::real_to_int64>::apply(double_at(index), 0.0);
  }
}

Tensor with_canonical_nans(const Tensor& tensor) {
  switch (tensor.dtype()) {
    case DType::float16:
      return replace_nans<std::uint16_t>(tensor, 0x7c00, 0x7e00);
    case DType::bfloat16:
      return replace_nans<std::uint16_t>(tensor, 0x7f80, 0x7fc0);
    case DType::float32:
      return replace_nans<std::uint32_t>(tensor, 0x7f800000, 0x7fc00000);
    case DType::float64:
      return replace_nans<std::uint64_t>(tensor, 0x7ff0000000000000, 0x7ff8000000000000);
    default:
      return tensor;
  }
}

}  // namespace samebits::ops
