#include "src/gate/text.h"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "audit/trace/digest.h"

namespace samebits::gate {
namespace {

using trace::combine;
using trace::Digest;

constexpr std::size_t kWholeLine = ~std::size_t{0};  // in place of a position
constexpr std::size_t kLongestUnit = 3;

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }

// Also "97/100", "12dB", and a number that ends a sentence.
bool shows_number(std::string_view word) {
  if (audit::is_number(word)) return true;
  const std::size_t length = word.find_last_of("0123456789") + 1;
  if (length == 0 || word.size() - length > kLongestUnit) return false;
  word = word.substr(0, length);
  const std::size_t slash = word.find('/');
  return audit::is_number(word.substr(0, slash)) &&
         (slash == std::string_view::npos || audit::is_number(word.substr(slash + 1)));
}

// Recognises the line numbers that loggers write: "train.py:12", "train.py, line 12", or the printing line's own number
// after its function or module.
bool is_line_number(const std::vector<std::string_view>& words, std::size_t at, const trace::Site& site) {
  if (at == 0 || !std::ranges::all_of(words[at], is_digit)) return false;
  const std::string_view before = words[at > 1 && words[at - 1] == "line" ? at - 2 : at - 1];
  return before.ends_with(".py") || std::ranges::any_of(site.frames, [&](const trace::Frame& frame) {
           const bool names_code = before == frame.function || frame.function == "<" + std::string(before) + ">" ||
                                   before == std::filesystem::path(frame.file).stem();
           return names_code && words[at] == std::to_string(frame.line);
         });
}

Line line_of(std::string_view text, const trace::Site& site, const audit::OneRunNames& names, Digest* labels) {
  Line line;
  const std::vector<std::string_view> words = audit::words_of(text);
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string_view word = words[at];
    const Word::Kind kind = is_line_number(words, at, site)                                     ? Word::Kind::place
                            : shows_number(word)                                                ? Word::Kind::number
                            : word.find('/') != std::string_view::npos || word.ends_with(".py") ? Word::Kind::place
                                                                                                : Word::Kind::plain;
    line.words.push_back({trace::digest_text(word), kind, names.cover(word)});
    if (labels != nullptr && kind == Word::Kind::plain && !line.words.back().may_be_a_name &&
        std::ranges::none_of(word, is_digit)) {
      *labels = combine(*labels, line.words.back().digest);
    }
  }
  return line;
}

}  // namespace

Line printed_line(std::string_view text, const trace::Site& site, const audit::OneRunNames& names) {
  return line_of(text, site, names, nullptr);
}

// A file gets lines from many places in the program, so a line's form is derived from its words.
Line line_of_file(std::string_view text, const audit::OneRunNames& names) {
  Digest labels = 0;
  Line line = line_of(text, {}, names, &labels);
  line.form = combine(labels, line.words.size());
  return line;
}

Line saved_parts(std::string_view digests) {
  Line line;
  for (const std::string_view word : audit::words_of(digests)) {
    line.words.push_back({trace::digest_text(word), Word::Kind::number});
  }
  return line;
}

Transients::Transients(const Text& baseline, const Text& delayed) {
  for (const auto& [key, source] : baseline) {
    const auto twin = delayed.find(key);
    if (twin == delayed.end() || twin->second.lines.size() != source.lines.size()) {
      sources_.insert(key);
      continue;
    }
    std::map<Digest, std::set<std::size_t>> lengths;
    for (std::size_t row = 0; row < source.lines.size(); ++row) {
      const Line& line = source.lines[row];
      const std::vector<Word>& others = twin->second.lines[row].words;
      lengths[line.form].insert({line.words.size(), others.size()});
      if (others.size() != line.words.size()) positions_[{key, line.form}].insert(kWholeLine);
      for (std::size_t at = 0; at < std::min(others.size(), line.words.size()); ++at) {
        // A number may equal a process id by chance, but not in both runs.
        if (line.words[at].digest != others[at].digest || (line.words[at].may_be_a_name && others[at].may_be_a_name)) {
          positions_[{key, line.form}].insert(at);
        }
      }
    }
    // If lines of one form vary in length, the timing's position is unreliable, so the whole line is left out.
    for (const auto& [form, seen] : lengths) {
      const auto found = positions_.find({key, form});
      if (seen.size() > 1 && found != positions_.end()) found->second.insert(kWholeLine);
    }
  }
  for (const auto& entry : delayed) {
    if (!baseline.contains(entry.first)) sources_.insert(entry.first);
  }
}

Digest Transients::digest(const std::string& key, const Source& source, const Line& line) const {
  const auto found = positions_.find({key, line.form});
  const bool stamped = found != positions_.end();
  if (sources_.contains(key) || (stamped && found->second.contains(kWholeLine))) return 0;
  // In messages and logs only numbers are locked, since their words may be names that a refactoring changes. In other
  // files the words are data.
  const bool only_numbers = source.printed || stamped;
  Digest digest = 0;
  for (std::size_t at = 0; at < line.words.size(); ++at) {
    const Word& word = line.words[at];
    const bool kept = word.kind == Word::Kind::number || (word.kind == Word::Kind::plain && !only_numbers);
    if (kept && !(stamped && found->second.contains(at))) digest = combine(digest, word.digest);
  }
  return digest;
}

const Source* first_unstable(const Text& baseline, const Text& rerun) {
  const auto same_word = [](const Word& a, const Word& b) {
    return a.digest == b.digest || a.may_be_a_name || b.may_be_a_name;
  };
  const auto same_line = [&](const Line& a, const Line& b) { return std::ranges::equal(a.words, b.words, same_word); };
  for (const auto& [key, source] : baseline) {
    const auto twin = rerun.find(key);
    if (source.by_library || twin == rerun.end()) continue;
    if (!std::ranges::equal(source.lines, twin->second.lines, same_line)) return &source;
  }
  return nullptr;
}

}  // namespace samebits::gate
