// The bytes of a trace, as docs/trace-format.md describes them.
//
// A record is its length, then its fields in order. That length is what lets the format grow: fields missing at the
// end keep their defaults, and fields past the known ones are skipped.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstring>
#include <type_traits>

#include "audit/trace/digest.h"
#include "audit/trace/events.h"

namespace samebits::trace::codec {

constexpr std::string_view kMagic = "\x89SBTRC\r\n";
constexpr std::size_t kPreambleSize = kMagic.size() + sizeof(kFormatVersion);
constexpr std::size_t kBlockHeaderSize = sizeof(std::uint32_t) + sizeof(Digest);

// Includes the block's index, so that a lost, repeated or moved block is noticed.
inline Digest block_checksum(std::uint64_t index, std::string_view payload) {
  return combine(index, digest_text(payload));
}

template <class T>
concept Record = requires {
  T::kName;
};

// Digests and doubles do not compress, so they are stored as they are.
template <class T>
concept Fixed = std::same_as<T, std::uint64_t> || std::same_as<T, double>;

template <class T>
concept Small = std::same_as<T, bool> || std::same_as<T, std::uint32_t> || std::is_enum_v<T>;

class Encoder {
 public:
  std::string_view bytes() const { return {buffer_.data(), size_}; }
  void truncate(std::size_t size) { size_ = size; }

  void raw(const void* data, std::size_t size) {
    if (size != 0) std::memcpy(extend(size), data, size);
  }

  void varint(std::uint64_t number) {
    for (; number >= 0x80; number >>= 7) *extend(1) = static_cast<char>(number | 0x80);
    *extend(1) = static_cast<char>(number);
  }

  void put(Fixed auto number) { raw(&number, sizeof number); }
  void put(Small auto number) { varint(static_cast<std::uint64_t>(number)); }
  void put(std::int64_t number) { varint((static_cast<std::uint64_t>(number) << 1) ^ (number >> 63)); }

  void put(const std::string& text) {
    varint(text.size());
    raw(text.data(), text.size());
  }

  template <class T>
  void put(const std::vector<T>& items) {
    varint(items.size());
    if constexpr (Fixed<T>) {
      raw(items.data(), items.size() * sizeof(T));
    } else {
      for (const T& item : items) put(item);
    }
  }

  template <class T>
  void put(const std::map<std::string, T>& entries) {
    varint(entries.size());
    for (const auto& [key, value] : entries) {
      put(key);
      put(value);
    }
  }

  template <Record T>
  void put(const T& record) {
    const std::size_t start = size_;
    extend(1);  // nearly every length fits in one byte
    T::fields(record, [this](const char*, const auto& field) { this->put(field); });
    const std::size_t end = size_;
    const std::size_t length = end - start - 1;
    if (length < 0x80) {
      buffer_[start] = static_cast<char>(length);
      return;
    }
    varint(length >> 7);
    buffer_[start] = static_cast<char>(length | 0x80);
    std::rotate(buffer_.data() + start + 1, buffer_.data() + end, buffer_.data() + size_);
  }

 private:
  char* extend(std::size_t size) {
    if (size_ + size > buffer_.size()) buffer_.resize(2 * (size_ + size));
    size_ += size;
    return buffer_.data() + size_ - size;
  }

  std::vector<char> buffer_;
  std::size_t size_ = 0;
};

// Thrown by Decoder when the bytes end inside a value, or a count exceeds them.
struct Malformed : std::exception {};

// Decodes into existing values, to reuse their allocations.
class Decoder {
 public:
  Decoder() = default;
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  std::uint64_t varint() {
    if (rest_.empty() || static_cast<unsigned char>(rest_.front()) >= 0x80) return long_varint();
    return static_cast<unsigned char>(take(1).front());
  }

  std::string_view length_prefixed() { return take(varint()); }

  void get(Fixed auto& number) { std::memcpy(&number, take(sizeof number).data(), sizeof number); }

  template <Small T>
  void get(T& number) {
    number = static_cast<T>(varint());
  }

  void get(std::int64_t& number) {
    const std::uint64_t zigzag = varint();
    number = static_cast<std::int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1)));
  }

  void get(std::string& text) {
    const std::string_view stored = length_prefixed();
    if (text != stored) text = stored;
  }

  template <class T>
  void get(std::vector<T>& items) {
    items.resize(count());
    for (T& item : items) get(item);
  }

  template <class T>
  void get(std::map<std::string, T>& entries) {
    entries.clear();
    for (std::size_t left = count(); left > 0; --left) {
      std::string key;
      get(key);
      get(entries[key]);
    }
  }

  template <Record T>
  void get(T& record) {
    const std::string_view body = length_prefixed();
    if (!Decoder(body).get_fields(record)) get_over_defaults(body, record);
  }

 private:
  std::uint64_t long_varint() {
    std::uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<unsigned char>(take(1).front());
      number |= static_cast<std::uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return number;
    }
    throw Malformed();
  }

  // Rarely called, and not inlined, so that the reader's hot path stays small.
  template <Record T>
  [[gnu::noinline]] static void get_over_defaults(std::string_view body, T& record) {
    record = T{};
    Decoder(body).get_fields(record);
  }

  // Returns false if the record ends before its last field.
  template <Record T>
  bool get_fields(T& record) {
    bool complete = true;
    T::fields(record, [&](const char*, auto& field) {
      complete = !done();
      if (complete) this->get(field);
    });
    return complete;
  }

  std::string_view take(std::uint64_t size) {
    if (size > rest_.size()) throw Malformed();
    const std::string_view taken(rest_.data(), size);
    rest_.remove_prefix(size);
    return taken;
  }

  // Each item takes at least one byte, which bounds what a false count can allocate.
  std::size_t count() {
    const std::uint64_t items = varint();
    if (items > rest_.size()) throw Malformed();
    return items;
  }

  std::string_view rest_;
};

}  // namespace samebits::trace::codec
