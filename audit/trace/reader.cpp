#include "audit/trace/reader.h"

#include <fmt/format.h>
#include <strings.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <unordered_map>
#include <utility>

#include "audit/trace/codec.h"
#include "audit/trace/upgrade.h"

namespace samebits::trace {
namespace {

namespace fs = std::filesystem;

using EventSlots = std::array<Event, std::variant_size_v<Event>>;

template <std::size_t... kTags>
EventSlots one_of_each(std::index_sequence<kTags...>) {
  return {Event(std::in_place_index<kTags>)...};
}

// Nearly all events are ops and draws. With every field inlined, the decoder's position stays in a register.
[[gnu::flatten]] void decode(codec::Decoder& records, Op& op) { records.get(op); }
[[gnu::flatten]] void decode(codec::Decoder& records, Draw& draw) { records.get(draw); }
void decode(codec::Decoder& records, auto& other) { records.get(other); }

}  // namespace

struct Reader::State {
  std::ifstream stream;
  std::uint64_t size = 0;
  std::uint64_t offset = 0;
  std::uint64_t blocks_read = 0;
  std::string block;
  codec::Decoder records;
  // Each kind of event is decoded over the previous one of its kind, whose allocations it reuses.
  EventSlots slots = one_of_each(std::make_index_sequence<std::variant_size_v<Event>>());

  Header header;
  std::int64_t step = kSetupStep;
  std::unordered_map<SiteId, Site> sites;
  bool finished = false;
  std::string damage;

  bool read(char* destination, std::uint64_t count) {
    offset += count;
    return static_cast<bool>(stream.read(destination, static_cast<std::streamsize>(count)));
  }

  bool stop(std::string why) {
    finished = true;
    damage = std::move(why);
    return false;
  }

  bool load_block() {
    const std::uint64_t start = offset;
    if (start >= size) return stop("the process was killed, crashed or is still running");
    const auto cut = [&] { return stop(fmt::format("it is cut short or damaged in the block at byte {}", start)); };

    std::array<char, codec::kBlockHeaderSize> prefix{};
    if (!read(prefix.data(), prefix.size())) return cut();
    std::uint32_t length = 0;
    Digest checksum = 0;
    std::memcpy(&length, prefix.data(), sizeof length);
    std::memcpy(&checksum, prefix.data() + sizeof length, sizeof checksum);
    if (offset + length > size) return cut();
    block.resize(length);
    if (!read(block.data(), length)) return cut();
    if (checksum != codec::block_checksum(blocks_read++, block)) {
      return stop(fmt::format("the block at byte {} fails its checksum", start));
    }
    records = codec::Decoder(block);
    return true;
  }

  const Event* decode_next() {
    try {
      while (!finished) {
        if (records.done()) {
          load_block();
          continue;
        }
        const std::uint64_t tag = records.varint();
        if (tag >= slots.size()) {
          records.length_prefixed();
          continue;
        }
        std::visit([this](auto& record) { decode(records, record); }, slots[tag]);
        if (header.revision == 0) upgrade(header, slots[tag]);
        return &slots[tag];
      }
    } catch (const codec::Malformed&) {
      stop(fmt::format("the block that ends at byte {} holds a malformed record", offset));
    }
    return nullptr;
  }
};

Reader::Reader(const fs::path& file) : state_(std::make_unique<State>()) {
  const auto refuse = [&](std::string_view why) { return Error(fmt::format("{}: {}", file.string(), why)); };
  std::error_code error;
  state_->size = fs::file_size(file, error);
  if (error) throw refuse("cannot read the trace: " + error.message());
  state_->stream.open(file, std::ios::binary);
  if (!state_->stream) throw refuse(fmt::format("cannot read the trace: {}", std::strerror(errno)));

  std::string preamble(std::min<std::uint64_t>(state_->size, codec::kPreambleSize), '\0');
  if (!state_->read(preamble.data(), preamble.size()) ||
      !codec::kMagic.starts_with(preamble.substr(0, codec::kMagic.size()))) {
    throw refuse("not a samebits trace");
  }
  if (preamble.size() < codec::kPreambleSize) {
    state_->stop("it is cut short before its header");
    return;
  }
  std::uint32_t version = 0;
  std::memcpy(&version, preamble.data() + codec::kMagic.size(), sizeof version);
  if (version == 0) throw refuse("not a samebits trace: its format version is 0");
  if (version > kFormatVersion) {
    throw refuse(
        fmt::format("the trace has format version {}, and this samebits reads up to version {}; upgrade samebits",
                    version, kFormatVersion));
  }

  if (const Event* first = state_->decode_next()) {
    const auto* header = std::get_if<Header>(first);
    if (header == nullptr) throw refuse("not a samebits trace: its first event is no header");
    state_->header = *header;
  }
}

Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

const Event* Reader::next() {
  const Event* event = state_->decode_next();
  if (const auto* step = std::get_if<Step>(event)) {
    state_->step = step->step;
  } else if (const auto* site = std::get_if<Site>(event)) {
    // Keep the first declaration of an id, so that references returned by `site` stay valid.
    if (site->id != 0) state_->sites.emplace(site->id, *site);
  } else if (std::get_if<End>(event) != nullptr) {
    state_->finished = true;
  }
  return event;
}

const Header& Reader::header() const { return state_->header; }

std::int64_t Reader::step() const { return state_->step; }

const Site& Reader::site(SiteId id) const {
  static const Site kNoSite;
  const auto found = state_->sites.find(id);
  return found == state_->sites.end() ? kNoSite : found->second;
}

const std::string& Reader::damage() const { return state_->damage; }

std::vector<fs::path> trace_files(const fs::path& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return {path};
  std::vector<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (strcasecmp(entry.path().extension().c_str(), std::string(kExtension).c_str()) == 0)
      files.push_back(entry.path());
  }
  if (error) throw Error(fmt::format("{}: cannot list the folder: {}", path.string(), error.message()));
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace samebits::trace
