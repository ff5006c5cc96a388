#include "base/encoding.h"

#include <fmt/format.h>
#include <unicode/locid.h>
#include <unicode/ucsdet.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <array>
#include <span>

namespace samebits::base {
namespace {

struct BinaryFormat {
  std::string_view signature;
  const char* description;
};

constexpr std::array<BinaryFormat, 4> kBinaryFormats{{
    {"PK\x03\x04", "a spreadsheet or a zip archive; export it as CSV"},
    {"\xD0\xCF\x11\xE0", "an Excel workbook; export it as CSV"},
    {"\x1F\x8B", "compressed with gzip; unpack it"},
    {"\x93NUMPY", "a .npy file; read it with sb.data.npy"},
}};

std::int32_t icu_length(std::string_view bytes) {
  if (bytes.size() >= INT32_MAX / 2) throw TextError(0, "a text file must be under 1 GiB; save data as .npy");
  return static_cast<std::int32_t>(bytes.size());
}

// ICU tells 8-bit encodings apart by letter frequencies, which a table of numbers lacks. So only its answers for
// Unicode count, and only above the confidence that it gives to text with invalid sequences.
std::string_view encoding_of(std::string_view bytes) {
  constexpr int kDoubtful = 25;
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUCharsetDetectorPointer detector(ucsdet_open(&status));
  ucsdet_setText(detector.getAlias(), bytes.data(), icu_length(bytes), &status);
  std::int32_t count = 0;
  const UCharsetMatch** matches = ucsdet_detectAll(detector.getAlias(), &count, &status);
  // UTF-16 comes first, since lines of one digit in it are valid UTF-32 too.
  for (const std::string_view family : {"UTF-16", "UTF-32", "UTF-8"}) {
    for (const UCharsetMatch* match : std::span(matches, count)) {
      const std::string_view name = ucsdet_getName(match, &status);
      if (name.starts_with(family) && ucsdet_getConfidence(match, &status) > kDoubtful) return name;
    }
  }
  return "windows-1252";
}

std::string to_utf8(std::string_view bytes, std::string_view encoding) {
  std::string text;
  return icu::UnicodeString(bytes.data(), icu_length(bytes), std::string(encoding).c_str()).toUTF8String(text);
}

void unify_line_ends(std::string& text) {
  replace_all(text, "\r\n", "\n");
  replace_all(text, "\r", "\n");
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  for (const BinaryFormat& format : kBinaryFormats) {
    if (bytes.starts_with(format.signature))
      throw TextError(0, fmt::format("it is not text but {}", format.description));
  }
  std::string text = to_utf8(bytes, encoding_of(bytes));
  unify_line_ends(text);
  if (const auto zero = std::ranges::find(text, '\0'); zero != text.end()) {
    throw TextError(1 + std::count(text.begin(), zero, '\n'), "it has a zero byte, so it is damaged or not text");
  }
  for (const char* invisible : {"\uFEFF", "\u200B", "\x1A"}) replace_all(text, invisible, "");
  for (const char* space : {"\u00A0", "\u202F", "\u2009"}) replace_all(text, space, " ");
  return text;
}

std::string decode_source(std::string bytes) {
  const std::string_view encoding = encoding_of(bytes);
  if (encoding.starts_with("UTF-16") || encoding.starts_with("UTF-32")) bytes = to_utf8(bytes, encoding);
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  while (bytes.starts_with(kByteOrderMark)) bytes.erase(0, kByteOrderMark.size());
  unify_line_ends(bytes);
  return bytes;
}

std::string name_key(std::string_view name) {
  std::string key;
  icu::UnicodeString::fromUTF8(name).toLower(icu::Locale::getRoot()).toUTF8String(key);
  std::erase_if(key, [](char c) { return std::string_view(" \t\n_-").find(c) != std::string_view::npos; });
  return key;
}

}  // namespace samebits::base
