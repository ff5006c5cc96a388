#include "base/text.h"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdint>
#include <cstring>
#include <cwctype>

namespace samebits::base {
namespace {

using namespace std::string_view_literals;

struct Converted {
  std::string text;  // up to the first invalid sequence
  bool complete = false;
};

Converted convert(std::string_view bytes, const char* from, const char* to) {
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    throw TextError(0, fmt::format("this system cannot convert {} text; save the file as UTF-8", from));
  }
  Converted result{std::string(4 * bytes.size(), '\0')};
  char* input = const_cast<char*>(bytes.data());
  char* output = result.text.data();
  std::size_t input_left = bytes.size();
  std::size_t output_left = result.text.size();
  if (!bytes.empty()) iconv(converter, &input, &input_left, &output, &output_left);
  iconv_close(converter);
  result.text.resize(result.text.size() - output_left);
  result.complete = input_left == 0;
  return result;
}

struct Signature {
  std::string_view bytes;
  const char* name;
};

constexpr std::array<Signature, 4> kByteOrderMarks{{
    {"\xFF\xFE\0\0"sv, "UTF-32LE"},
    {"\0\0\xFE\xFF"sv, "UTF-32BE"},
    {"\xFF\xFE", "UTF-16LE"},
    {"\xFE\xFF", "UTF-16BE"},
}};

constexpr std::array<Signature, 4> kBinaryFormats{{
    {"PK\x03\x04", "a spreadsheet or a zip archive; export it as CSV"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook; export it as CSV"},
    {"\x1F\x8B", "compressed with gzip; unpack it"},
    {"\x93NUMPY", "a .npy file; read it with sb.data.npy"},
}};

// Null unless the text is UTF-16 or UTF-32.
const char* wide_encoding_of(std::string_view bytes) {
  for (const Signature& mark : kByteOrderMarks) {
    if (bytes.starts_with(mark.bytes)) return mark.name;
  }
  if (bytes.size() >= 2 && (bytes[0] == 0) != (bytes[1] == 0)) return bytes[0] == 0 ? "UTF-16BE" : "UTF-16LE";
  return nullptr;
}

const char* encoding_of(std::string_view bytes) {
  if (const char* wide = wide_encoding_of(bytes)) return wide;
  return convert(bytes, "UTF-8", "UTF-8").complete ? "UTF-8" : "CP1252";
}

std::size_t line_at_end(std::string_view text) { return 1 + std::ranges::count(text, '\n'); }

}  // namespace

std::string decode_text(std::string_view bytes) {
  for (const Signature& format : kBinaryFormats) {
    if (bytes.starts_with(format.bytes)) throw TextError(0, fmt::format("it is not text but {}", format.name));
  }
  const char* encoding = encoding_of(bytes);
  Converted converted = convert(bytes, encoding, "UTF-8");
  std::string& text = converted.text;
  replace_all(text, "\r\n", "\n");
  replace_all(text, "\r", "\n");
  if (const std::size_t zero = text.find('\0'); zero != std::string::npos) {
    throw TextError(line_at_end(text.substr(0, zero)), "it has a zero byte, so it is damaged or not text");
  }
  if (!converted.complete) {
    throw TextError(line_at_end(text), fmt::format("it is not valid {} text; save the file as UTF-8", encoding));
  }
  for (const char* invisible : {"\uFEFF", "\u200B", "\x1A"}) replace_all(text, invisible, "");
  for (const char* space : {"\u00A0", "\u202F", "\u2009"}) replace_all(text, space, " ");
  return std::move(text);
}

std::string decode_source(std::string bytes) {
  if (const char* wide = wide_encoding_of(bytes)) {
    Converted converted = convert(bytes, wide, "UTF-8");
    if (!converted.complete) {
      throw TextError(line_at_end(converted.text),
                      fmt::format("it is not valid {} text; save the file as UTF-8", wide));
    }
    bytes = std::move(converted.text);
  }
  constexpr std::string_view kMark = "\uFEFF";
  while (bytes.starts_with(kMark)) bytes.erase(0, kMark.size());
  replace_all(bytes, "\r\n", "\n");
  replace_all(bytes, "\r", "\n");
  return bytes;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::size_t at = text.find(from);
  if (at == std::string::npos) return;
  std::string result;
  std::size_t done = 0;
  for (; at != std::string::npos; at = text.find(from, done)) {
    result.append(text, done, at - done).append(to);
    done = at + from.size();
  }
  text = std::move(result.append(text, done));
}

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\n") - first + 1);
}

std::string ascii_lowercase(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

std::wstring name_key(std::string_view name) {
  static locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const std::string bytes = convert(name, "UTF-8", "WCHAR_T").text;
  std::wstring key(bytes.size() / sizeof(wchar_t), L'\0');
  std::memcpy(key.data(), bytes.data(), bytes.size());
  std::erase_if(key, [](wchar_t c) { return L" \t\n_-"sv.find(c) != std::wstring_view::npos; });
  for (wchar_t& c : key) c = static_cast<wchar_t>(unicode != nullptr ? towlower_l(c, unicode) : std::towlower(c));
  return key;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 40;
  std::string result = "'";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (result.size() > kLongest && (byte & 0xC0) != 0x80) return result + "...'";
    result += byte < 0x20 || byte == 0x7F ? fmt::format("\\x{:02x}", byte) : std::string(1, c);
  }
  return result + "'";
}

}  // namespace samebits::base
