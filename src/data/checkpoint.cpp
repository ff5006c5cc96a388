#include "src/data/checkpoint.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <bit>
#include <cstring>

#include "base/files.h"
#include "src/data/byte_size.h"

namespace samebits::data {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers and tensors are stored as they lie in memory");

constexpr std::string_view kMagic = "SBCHECK\n";
constexpr std::int64_t kVersion = 1;
constexpr std::size_t kNumberSize = sizeof(std::int64_t);

std::int64_t checksum(std::string_view bytes) {
  return static_cast<std::int64_t>(XXH3_64bits(bytes.data(), bytes.size()));
}

void put_number(std::string& out, std::int64_t number) {
  out.append(reinterpret_cast<const char*>(&number), kNumberSize);
}

void put_text(std::string& out, std::string_view text) {
  put_number(out, static_cast<std::int64_t>(text.size()));
  out.append(text);
}

class Cursor {
 public:
  Cursor(std::string_view bytes, const std::filesystem::path& path) : rest_(bytes), path_(path) {}

  std::int64_t number() {
    std::int64_t value = 0;
    std::memcpy(&value, take(kNumberSize).data(), kNumberSize);
    return value;
  }

  std::string_view text() { return take(static_cast<std::size_t>(number())); }

  base::Error damaged(std::string_view cause) const {
    return base::Error(
        fmt::format("{}: the checkpoint is damaged ({}); restore a copy, or delete it", path_.string(), cause));
  }

 private:
  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw damaged("it is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
  const std::filesystem::path& path_;
};

ops::Tensor read_tensor(Cursor& cursor) {
  const std::optional<ops::DType> dtype = ops::parse_dtype(cursor.text());
  if (!dtype) throw cursor.damaged("a tensor has an unknown type");
  ops::Type type{*dtype, {}};
  for (std::int64_t rank = cursor.number(); rank > 0; --rank) type.shape.push_back(cursor.number());
  const std::string_view values = cursor.text();
  if (byte_size(type.shape, ops::size_of(*dtype)) != values.size()) {
    throw cursor.damaged("a tensor's values do not fill its shape");
  }
  return ops::Tensor::from_bytes(type, std::as_bytes(std::span(values)));
}

}  // namespace

void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  std::string out(kMagic);
  put_number(out, kVersion);
  put_number(out, checkpoint.step);
  put_number(out, static_cast<std::int64_t>(checkpoint.tensors.size()));
  for (const auto& [name, tensor] : checkpoint.tensors) {
    put_text(out, name);
    put_text(out, ops::name(tensor.dtype()));
    put_number(out, static_cast<std::int64_t>(tensor.shape().size()));
    for (const std::int64_t size : tensor.shape()) put_number(out, size);
    const std::span<const std::byte> values = tensor.bytes();
    put_text(out, {reinterpret_cast<const char*>(values.data()), values.size()});
  }
  put_number(out, checksum(out));
  base::write_file_atomically(path, out);
}

Checkpoint read_checkpoint(const std::filesystem::path& path) {
  const std::string contents = base::read_file(path);
  const std::string_view bytes = contents;
  if (!bytes.starts_with(kMagic))
    throw base::Error(fmt::format("{}: this is not a samebits checkpoint", path.string()));
  Cursor cursor(bytes.substr(kMagic.size()), path);
  if (const std::int64_t version = cursor.number(); version > kVersion) {
    throw base::Error(
        fmt::format("{}: the checkpoint has format version {}, and this samebits reads up to version {}; upgrade it",
                    path.string(), version, kVersion));
  }
  const std::size_t body_size = bytes.size() - kNumberSize;
  if (Cursor(bytes.substr(body_size), path).number() != checksum(bytes.substr(0, body_size))) {
    throw cursor.damaged("its checksum does not match, so it was cut short or changed");
  }
  Checkpoint checkpoint;
  checkpoint.step = cursor.number();
  for (std::int64_t count = cursor.number(); count > 0; --count) {
    const std::string name(cursor.text());
    try {
      checkpoint.tensors[name] = read_tensor(cursor);
    } catch (const ops::Error& error) {
      throw base::Error(fmt::format("{}: {}", path.string(), error.what()));
    }
  }
  return checkpoint;
}

}  // namespace samebits::data
