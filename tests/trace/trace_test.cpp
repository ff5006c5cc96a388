#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <fstream>
#include <limits>
#include <random>
#include <sstream>

#include "audit/trace/codec.h"
#include "audit/trace/reader.h"

namespace samebits::trace {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::string encoded(const Event& event) {
  codec::Encoder encoder;
  encoder.varint(event.index());
  std::visit([&](const auto& record) { encoder.put(record); }, event);
  return std::string(encoder.bytes());
}

std::vector<Event> sample_events() {
  return {Site{1, "sum", {{"train.lua", 4, "loss", false}, {std::string(200, 'x'), 70000, "", true}}, true, "gather"},
          Step{0},
          Op{1, ~0ULL, {1, 2, 3}, {9, "float32", {2, 3}}, "cpu", true, {7}, 5},
          Step{std::numeric_limits<std::int64_t>::max()},
          Op{1, 1, {}, {8, "int64", {}}, "opencl:0"},
          Metric{1, "loss", {}, {-0.0, std::nan(""), 1e-310}},
          Checkpoint{1, true, std::numeric_limits<std::int64_t>::min(), {"w"}, {{"w", 1}, {"m", 2}}},
          End{Outcome::script_error, "", "no", "train.lua", 3}};
}

class TraceTest : public testing::Test {
 protected:
  void TearDown() override { fs::remove(file_); }

  void write_events(const std::vector<Event>& events) const {
    Writer writer(file_, {"scenario", "1", "train.lua", {{"mode", "graph"}}, 3});
    for (const Event& event : events) writer.write(event);
  }

  std::string load() const {
    std::ostringstream bytes;
    bytes << std::ifstream(file_, std::ios::binary).rdbuf();
    return bytes.str();
  }

  void store(const std::string& bytes) const { std::ofstream(file_, std::ios::binary) << bytes; }

  // A trace whose second block, with a true checksum, is `payload`.
  void store_block(const std::string& payload) const {
    write_events({});
    codec::Encoder block;
    const auto length = static_cast<std::uint32_t>(payload.size());
    block.raw(&length, sizeof length);
    block.put(codec::block_checksum(1, payload));
    store(load() + std::string(block.bytes()) + payload);
  }

  struct Contents {
    std::string events;
    std::string damage;
  };

  Contents read_all() const {
    Reader reader(file_);
    Contents contents;
    while (const Event* event = reader.next()) contents.events += encoded(*event);
    contents.damage = reader.damage();
    return contents;
  }

  fs::path file_ = fs::path(testing::TempDir()) / ("samebits-" + std::to_string(getpid()) + ".sbtrace");
};

TEST_F(TraceTest, EventsRoundTrip) {
  write_events(sample_events());
  Reader reader(file_);
  EXPECT_EQ(reader.header().settings.at("mode"), "graph");
  EXPECT_EQ(reader.header().rank, 3);
  EXPECT_EQ(reader.step(), kSetupStep);
  for (const Event& expected : sample_events()) {
    const Event* event = reader.next();
    ASSERT_NE(event, nullptr);
    EXPECT_EQ(encoded(*event), encoded(expected));
  }
  EXPECT_EQ(reader.next(), nullptr);
  EXPECT_EQ(reader.damage(), "");
  EXPECT_EQ(reader.step(), std::numeric_limits<std::int64_t>::max());
  EXPECT_EQ(reader.site(1).frames.at(1).line, 70000U);
  EXPECT_EQ(reader.site(2).op, "");
}

TEST_F(TraceTest, TheEncodingIsPinned) {
  EXPECT_EQ(encoded(Step{-2}), "\x02\x01\x03");
  EXPECT_EQ(encoded(Gap{"a", "bc", GapKind::compiled}),
            "\x0f\x06\x01"
            "a\x02"
            "bc\x01");
  EXPECT_EQ(digest_text(""), 0x2d06800538d394c2ULL);  // XXH3's published value
}

TEST_F(TraceTest, ARecordLargerThanABlockRoundTrips) {
  const Metric large{1, "weights", {}, std::vector<double>(100000, 0.5)};
  write_events({large, End{}});
  EXPECT_TRUE(read_all().events == encoded(large) + encoded(End{}));
}

TEST_F(TraceTest, EveryCutYieldsAPrefixAndIsReported) {
  write_events(sample_events());
  const std::string bytes = load();
  const std::string whole = read_all().events;
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    store(bytes.substr(0, size));
    const Contents contents = read_all();
    EXPECT_TRUE(whole.starts_with(contents.events)) << size;
    EXPECT_NE(contents.damage, "") << size;
  }
  EXPECT_NE(read_all().events, "");
}

TEST_F(TraceTest, EveryChangedByteYieldsAPrefixAndIsReported) {
  write_events(sample_events());
  const std::string bytes = load();
  const std::string whole = read_all().events;
  for (std::size_t at = codec::kPreambleSize; at < bytes.size(); ++at) {
    std::string changed = bytes;
    changed[at] ^= 0x40;
    store(changed);
    const Contents contents = read_all();
    EXPECT_TRUE(whole.starts_with(contents.events)) << at;
    EXPECT_NE(contents.damage, "") << at;
  }
}

TEST_F(TraceTest, NonsenseUnderATrueChecksumIsDamage) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string payload(1 + random() % 60, '\0');
    for (char& byte : payload) byte = static_cast<char>(random() % 4 == 0 ? random() | 0x20 : random() % 16);
    store_block(payload);
    EXPECT_NE(read_all().damage, "");
  }
}

TEST_F(TraceTest, MissingFieldsDefaultAndUnknownOnesAreSkipped) {
  const std::string older_batch("\x06\x01\x07", 3);
  const std::string newer_step("\x02\x03\x08\x01\x01", 5);
  const std::string unknown_event("\x70\x02\x01\x01", 4);
  const Batch full{1, 2, 3, 4, 5, 6, 7, {8}, true, true};
  store_block(encoded(full) + older_batch + newer_step + unknown_event + encoded(End{}));
  const Contents contents = read_all();
  EXPECT_EQ(contents.events, encoded(full) + encoded(Batch{7}) + encoded(Step{4}) + encoded(End{}));
  EXPECT_EQ(contents.damage, "");
}

TEST_F(TraceTest, ANewerVersionIsRefusedWithBothNumbers) {
  write_events({});
  std::string bytes = load();
  bytes[codec::kMagic.size()] = 9;
  store(bytes);
  EXPECT_THAT([&] { read_all(); }, ThrowsMessage<Error>(AllOf(HasSubstr("version 9"), HasSubstr("version 1"))));
}

TEST_F(TraceTest, OtherFilesAreRefused) {
  EXPECT_THAT([&] { read_all(); }, ThrowsMessage<Error>(HasSubstr("cannot read")));
  store("print('hello')\n");
  EXPECT_THAT([&] { read_all(); }, ThrowsMessage<Error>(HasSubstr("not a samebits trace")));
}

TEST_F(TraceTest, AFullDiskIsAnError) {
  EXPECT_THAT([] { Writer("/dev/full", {}); }, ThrowsMessage<Error>(HasSubstr("No space left")));
}

TEST_F(TraceTest, AForkedChildLeavesTheParentsBlockAlone) {
  Writer writer(file_, {});
  writer.write(Gap{"once", ""});
  const pid_t child = fork();
  if (child == 0) {
    writer.flush();
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  writer.write(End{});
  const Contents contents = read_all();
  EXPECT_EQ(contents.events, encoded(Gap{"once", ""}) + encoded(End{}));
  EXPECT_EQ(contents.damage, "");
}

TEST(RunningDigestTest, TextsAreDelimited) {
  RunningDigest left;
  left.add("ab");
  left.add("c");
  RunningDigest right;
  right.add("a");
  right.add("bc");
  EXPECT_NE(left.hex(), right.hex());
  EXPECT_EQ(RunningDigest().hex(), "99aa06d3014798d86001c324468d497f");  // XXH3's published value
}

}  // namespace
}  // namespace samebits::trace
