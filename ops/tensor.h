// Immutable, dense, row-major tensors. Copies share storage.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace samebits::ops {

// Bad operands or attributes. The message names the op, what it expected and what it got; the caller adds the line.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// In order of promotion. A bool takes one byte, 0 or 1.
enum class DType : std::uint8_t { boolean, int32, int64, float16, bfloat16, float32, float64 };

std::string_view name(DType dtype);  // "bool", "int32", ...
std::optional<DType> parse_dtype(std::string_view text);
inline std::size_t size_of(DType dtype) {
  constexpr std::uint8_t kSizes[] = {1, 4, 8, 2, 2, 4, 8};
  return kSizes[static_cast<std::size_t>(dtype)];
}
inline bool is_float(DType dtype) { return dtype >= DType::float16; }

using Shape = std::vector<std::int64_t>;

std::int64_t element_count(const Shape& shape);
std::string to_string(const Shape& shape);  // "[2, 3]"

struct Type {
  DType dtype = DType::float32;
  Shape shape;
  bool operator==(const Type&) const = default;
};

std::string to_string(const Type& type);  // "float32[2, 3]"

// Storage on the host or on a device.
class Buffer {
 public:
  virtual ~Buffer() = default;
  // The contents on the host. A device's buffer is read back on first use and then remembered.
  virtual std::span<const std::byte> host_bytes() const = 0;
};

class Tensor {
 public:
  Tensor() = default;
  Tensor(Type type, std::shared_ptr<const Buffer> buffer) : type_(std::move(type)), buffer_(std::move(buffer)) {}

  // Host tensors. Values are rounded once, to nearest even; one that does not fit an integer type throws Error.
  static Tensor from_bytes(Type type, std::span<const std::byte> bytes);
  static Tensor from_doubles(Type type, std::span<const double> values);
  static Tensor from_integers(Type type, std::span<const std::int64_t> values);
  static Tensor full(Type type, double value);

  explicit operator bool() const { return buffer_ != nullptr; }
  const Type& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  std::int64_t size() const { return element_count(type_.shape); }
  const std::shared_ptr<const Buffer>& buffer() const { return buffer_; }

  std::span<const std::byte> bytes() const { return buffer_->host_bytes(); }
  double double_at(std::int64_t index) const;
  std::int64_t integer_at(std::int64_t index) const;

 private:
  Type type_;
  std::shared_ptr<const Buffer> buffer_;
};

// The tensor itself when it holds no NaN; otherwise a host copy with each NaN replaced by the positive quiet one.
Tensor with_canonical_nans(const Tensor& tensor);

}  // namespace samebits::ops
