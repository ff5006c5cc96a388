#include "src/data/npy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "base/files.h"
#include "src/data/byte_size.h"

namespace samebits::data {
namespace {

using ops::DType;

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr int kNewestVersion = 3;

struct Element {
  std::string_view code;
  std::size_t size;
  DType dtype;
};

constexpr std::array<Element, 12> kElements{{
    {"b1", 1, DType::boolean},
    {"i1", 1, DType::int32},
    {"i2", 2, DType::int32},
    {"i4", 4, DType::int32},
    {"i8", 8, DType::int64},
    {"u1", 1, DType::int32},
    {"u2", 2, DType::int32},
    {"u4", 4, DType::int64},
    {"u8", 8, DType::int64},
    {"f2", 2, DType::float16},
    {"f4", 4, DType::float32},
    {"f8", 8, DType::float64},
}};

struct Header {
  Element element{};
  bool big_endian = false;
  bool fortran_order = false;
  ops::Shape shape;
};

base::Error bad_header(std::string_view key) {
  return base::Error(fmt::format("the header has no readable '{}'", key));
}

void skip_any(std::string_view& text, std::string_view characters) {
  text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dict with three known keys. Gives the text from a key's value onwards.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  if (at == std::string_view::npos || at + key.size() >= header.size()) throw bad_header(key);
  header.remove_prefix(at + key.size() + 1);
  skip_any(header, ": ");
  return header;
}

void parse_element(std::string_view text, Header& header) {
  if (text.starts_with('[')) throw base::Error("it holds records; save each field as an array of its own");
  if (!text.starts_with('\'') && !text.starts_with('"')) throw bad_header("descr");
  std::string_view code = text.substr(1, text.find(text.front(), 1) - 1);
  header.big_endian = code.starts_with('>');
  skip_any(code, "<>|=");
  if (code.starts_with('O'))
    throw base::Error("it holds pickled objects, which are never loaded; save an array of numbers");
  const auto* found = std::ranges::find(kElements, code, &Element::code);
  if (found == kElements.end()) {
    throw base::Error(
        fmt::format("its dtype '{}' is not bool, an integer, or a float of 16, 32 or 64 bits; use astype first",
                    code.substr(0, 16)));
  }
  header.element = *found;
}

ops::Shape parse_shape(std::string_view text) {
  if (!text.starts_with('(')) throw bad_header("shape");
  ops::Shape shape;
  for (skip_any(text, "( "); !text.starts_with(')'); skip_any(text, "L, ")) {  // Python 2 wrote 3L
    const std::from_chars_result parsed = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    if (parsed.ec != std::errc()) throw bad_header("shape");
    text.remove_prefix(parsed.ptr - text.data());
  }
  return shape;
}

std::string_view take(std::string_view& bytes, std::size_t count) {
  if (count > bytes.size()) throw base::Error("it is cut short within its header");
  const std::string_view taken = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return taken;
}

Header take_header(std::string_view& bytes) {
  if (bytes.starts_with("PK")) throw base::Error("it is a .npz archive; unzip it, and read the .npy files inside");
  if (!bytes.starts_with(kNpyMagic)) throw base::Error("it is not a .npy file");
  const int version = static_cast<unsigned char>(take(bytes, kNpyMagic.size() + 2)[kNpyMagic.size()]);
  if (version < 1 || version > kNewestVersion) {
    throw base::Error(fmt::format("it has .npy version {}, and this samebits reads 1 to {}", version, kNewestVersion));
  }
  std::uint32_t length = 0;
  const std::string_view length_bytes = take(bytes, version == 1 ? 2 : 4);
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  const std::string_view text = take(bytes, length);

  Header header;
  parse_element(value_of(text, "descr"), header);
  const std::string_view order = value_of(text, "fortran_order");
  header.fortran_order = order.starts_with("True");
  if (!header.fortran_order && !order.starts_with("False")) throw bad_header("fortran_order");
  header.shape = parse_shape(value_of(text, "shape"));
  return header;
}

// Where the element with this row-major index lies in a column-major array of `count` elements.
std::int64_t column_major_index(std::int64_t index, const ops::Shape& shape, std::int64_t count) {
  std::int64_t result = 0;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    count /= shape[axis];
    result += index % shape[axis] * count;
    index /= shape[axis];
  }
  return result;
}

void convert_element(const char* from, const Header& header, std::span<char> to) {
  const Element& element = header.element;
  std::copy_n(from, element.size, to.data());
  if (header.big_endian) std::reverse(to.data(), to.data() + element.size);
  const bool top_bit = (to[element.size - 1] & 0x80) != 0;
  if (element.code == "u8" && top_bit) throw base::Error("it holds an unsigned value too large for int64");
  if (element.code.front() == 'i' && top_bit) std::ranges::fill(to.subspan(element.size), '\xff');
  if (element.dtype == DType::boolean) to[0] = static_cast<char>(to[0] != 0);
}

ops::Tensor parse_npy(std::string_view bytes) {
  const Header header = take_header(bytes);
  const std::optional<std::size_t> needed = byte_size(header.shape, header.element.size);
  if (!needed) throw bad_header("shape");
  if (*needed != bytes.size()) {
    throw base::Error(fmt::format(
        "shape {} needs {} bytes of values, but there are {}: {}", ops::to_string(header.shape), *needed, bytes.size(),
        *needed > bytes.size() ? "it is cut short" : "was more than one array saved into it?"));
  }
  const std::int64_t count = ops::element_count(header.shape);
  const std::size_t size = ops::size_of(header.element.dtype);
  std::vector<char> values(count * size);
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int64_t source = header.fortran_order ? column_major_index(i, header.shape, count) : i;
    convert_element(&bytes[source * header.element.size], header, std::span(values).subspan(i * size, size));
  }
  return ops::Tensor::from_bytes({header.element.dtype, header.shape}, std::as_bytes(std::span(values)));
}

}  // namespace

ops::Tensor read_npy(const std::filesystem::path& path) {
  const std::string bytes = base::read_file(path);
  try {
    return parse_npy(bytes);
  } catch (const std::runtime_error& error) {  // ours, or that of a shape which no tensor can have
    throw base::Error(fmt::format("{}: {}", path.string(), error.what()));
  }
}

}  // namespace samebits::data
