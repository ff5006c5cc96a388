#include "audit/draws/lineage.h"

#include <fmt/format.h>

#include <unordered_map>

#include "audit/trace/digest.h"

namespace samebits::audit {
namespace {

constexpr std::uint8_t kEarlierSide = 1;
constexpr std::uint8_t kLaterSide = 2;
constexpr std::size_t kMostValuesFollowed = 1U << 20U;

class Lineage {
 public:
  Lineage(const Sides& sides, bool trains) : trains_(trains) {
    for (const std::uint64_t handle : sides.earlier) by_handle_[handle] |= kEarlierSide;
    for (const std::uint64_t handle : sides.later) by_handle_[handle] |= kLaterSide;
  }

  bool is_full() const { return by_value_.size() > kMostValuesFollowed; }

  std::optional<std::string> see(const trace::Event& event) {
    if (const auto* draw = std::get_if<trace::Draw>(&event)) {
      set(draw->value.digest, lookup(by_handle_, draw->handle));
    } else if (const auto* op = std::get_if<trace::Op>(&event)) {
      std::uint8_t sides = 0;
      for (const trace::Digest input : op->inputs) sides |= lookup(by_value_, input);
      set(op->output.digest, sides);
    } else if (const auto* write = std::get_if<trace::Write>(&event)) {
      if (reaches(trace::digest_text(write->variable), write->value)) return fmt::format("'{}'", write->variable);
    } else if (const auto* metric = std::get_if<trace::Metric>(&event)) {
      // In a run that trains, a metric counts only if both sides give it the very same value.
      if (reaches(trains_ ? metric->value.digest : 0, metric->value))
        return fmt::format("the metric '{}'", metric->name);
    }
    return std::nullopt;
  }

 private:
  using Table = std::unordered_map<std::uint64_t, std::uint8_t>;

  static std::uint8_t lookup(const Table& table, std::uint64_t key) {
    const auto found = table.find(key);
    return found == table.end() ? 0 : found->second;
  }

  // The copies have the same digest, so a digest is attributed to whichever copy was drawn last.
  void set(trace::Digest digest, std::uint8_t sides) {
    if (sides == 0) {
      by_value_.erase(digest);
    } else {
      by_value_[digest] = sides;
    }
  }

  bool reaches(std::uint64_t result, const trace::Value& value) {
    const std::uint8_t sides = lookup(by_value_, value.digest);
    return sides != 0 && (by_result_[result] |= sides) == (kEarlierSide | kLaterSide);
  }

  bool trains_;
  Table by_handle_;
  Table by_value_;
  Table by_result_;
};

}  // namespace

std::optional<std::string> result_of_both(std::span<const std::filesystem::path> traces, const Sides& sides,
                                          bool trains) {
  for (const std::filesystem::path& file : traces) {
    Lineage lineage(sides, trains);
    trace::Reader reader(file);
    for (const trace::Event* event = nullptr; !lineage.is_full() && (event = reader.next()) != nullptr;) {
      if (std::optional<std::string> result = lineage.see(*event)) return result;
    }
  }
  return std::nullopt;
}

}  // namespace samebits::audit
