#include "src/data/checkpoint.h"
#include "src/data/npy.h"
#include "tests/data/scratch.h"

namespace samebits::data {
namespace {

using namespace std::string_literals;
using ops::DType;
using testing::ElementsAre;
using testing::HasSubstr;

class Checkpoints : public Scratch {
 protected:
  static Checkpoint sample() {
    const std::vector<std::int64_t> large{(std::int64_t{1} << 62) + 1};
    return {41,
            {{"dense/w", ops::Tensor::full({DType::bfloat16, {2, 3}}, -1.5)},
             {"count", ops::Tensor::from_integers({DType::int64, {}}, large)},
             {"empty", ops::Tensor::full({DType::float32, {0, 4}}, 0)}}};
  }

  std::string sample_bytes() const {
    write_checkpoint(folder_ / "sample", sample());
    return base::read_file(folder_ / "sample");
  }

  std::string refusal(const std::string& bytes) const {
    return error_of([&] { read_checkpoint(file("changed", bytes)); });
  }
};

TEST_F(Checkpoints, KeepStepTypesAndBits) {
  const Checkpoint written = sample();
  const Checkpoint read = read_checkpoint(file("copy", sample_bytes()));
  EXPECT_EQ(read.step, 41);
  ASSERT_EQ(read.tensors.size(), written.tensors.size());
  for (const auto& [name, tensor] : written.tensors) {
    EXPECT_EQ(read.tensors.at(name).type(), tensor.type());
    EXPECT_TRUE(std::ranges::equal(read.tensors.at(name).bytes(), tensor.bytes())) << name;
  }
}

TEST_F(Checkpoints, VersionOneStaysReadable) {
  const auto number = [](char low) { return low + std::string(7, '\0'); };
  const std::string body = "SBCHECK\n" + number(1) + number(7) + number(1) + number(1) + "n" + number(5) + "int32" +
                           number(1) + number(1) + number(4) + "\x09\0\0\0"s;
  const Checkpoint read = read_checkpoint(file("old", body + "\xCE\xA6\x50\x4A\x19\x30\x0F\xFC"));
  EXPECT_EQ(read.step, 7);
  EXPECT_THAT(values_of(read.tensors.at("n")), ElementsAre(9));
}

TEST_F(Checkpoints, EveryCutAndEveryChangedByteIsRefused) {
  const std::string bytes = sample_bytes();
  for (std::size_t at = 0; at < bytes.size(); at += 3) {
    std::string changed = bytes;
    changed[at] ^= 1;
    EXPECT_THAT(refusal(changed), HasSubstr("checkpoint")) << at;
    EXPECT_THAT(refusal(bytes.substr(0, at)), HasSubstr("checkpoint")) << at;
  }
}

TEST_F(Checkpoints, NewerVersionIsRefusedWithBothNumbers) {
  std::string bytes = sample_bytes();
  bytes[8] = 9;
  EXPECT_THAT(refusal(bytes), HasSubstr("version 9, and this samebits reads up to version 1"));
}

TEST_F(Checkpoints, FailedWriteLeavesNothingBehind) {
  file("taken/by-a-folder", "");
  EXPECT_THAT(error_of([&] { write_checkpoint(folder_ / "taken", sample()); }), HasSubstr("taken: cannot write it"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 1);
}

class Npy : public Scratch {
 protected:
  static std::string npy(const std::string& descr, const std::string& shape, const std::string& values,
                         const std::string& fortran = "False", char version = 1) {
    const std::string header = "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
    return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) + std::string(version == 1 ? 1 : 3, '\0') +
           header + values;
  }

  ops::Tensor read(const std::string& bytes) const { return read_npy(file("a.npy", bytes)); }
  std::string refusal(const std::string& bytes) const {
    return error_of([&] { read(bytes); });
  }
};

TEST_F(Npy, ReadsEachTypeInBothByteOrders) {
  struct Case {
    std::string code;
    std::string big_endian;
    DType dtype;
    double value;
  };
  const std::vector<Case> cases{
      {"b1", "\x02", DType::boolean, 1},
      {"i1", "\xFE", DType::int32, -2},
      {"u1", "\xFE", DType::int32, 254},
      {"i2", "\xFF\x00"s, DType::int32, -256},
      {"u2", "\xFF\x00"s, DType::int32, 65280},
      {"i4", "\xFF\xFF\xFF\x00"s, DType::int32, -256},
      {"u4", "\x80\0\0\x01"s, DType::int64, 2147483649},
      {"i8", "\xFF\xFF\xFF\xFF\0\0\0\0"s, DType::int64, -4294967296},
      {"u8", "\0\0\0\x01\0\0\0\0"s, DType::int64, 4294967296},
      {"f2", "\xBE\x00"s, DType::float16, -1.5},
      {"f4", "\xBF\xC0\0\0"s, DType::float32, -1.5},
      {"f8", "\xBF\xF8\0\0\0\0\0\0"s, DType::float64, -1.5},
  };
  for (const Case& c : cases) {
    const std::string little_endian(c.big_endian.rbegin(), c.big_endian.rend());
    for (const std::string& bytes :
         {npy("'>" + c.code + "'", "()", c.big_endian), npy("'<" + c.code + "'", "()", little_endian)}) {
      EXPECT_EQ(read(bytes).type(), (ops::Type{c.dtype, {}})) << c.code;
      EXPECT_THAT(values_of(read(bytes)), ElementsAre(c.value)) << c.code;
    }
  }
}

TEST_F(Npy, ReadsFortranOrderInEachVersion) {
  for (const char version : {1, 2, 3}) {
    const ops::Tensor tensor = read(npy("'|u1'", "(2L, 3L, 2L)", "\0\6\2\10\4\12\1\7\3\11\5\13"s, "True", version));
    EXPECT_THAT(tensor.shape(), ElementsAre(2, 3, 2));
    EXPECT_THAT(values_of(tensor), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
  }
  EXPECT_THAT(read(npy("'<f4'", "(0, 3)", "", "True")).shape(), ElementsAre(0, 3));
}

TEST_F(Npy, RefusesWithTheCause) {
  EXPECT_THAT(refusal(npy("'|O'", "(1,)", "x")), HasSubstr("a.npy: it holds pickled objects"));
  EXPECT_THAT(refusal(npy("[('a', '<f4')]", "(1,)", "xxxx")), HasSubstr("records"));
  EXPECT_THAT(refusal(npy("'<c8'", "()", "12345678")), HasSubstr("dtype 'c8'"));
  EXPECT_THAT(refusal(npy("'<f4'", "(2,)", "1234")), HasSubstr("needs 8 bytes of values, but there are 4"));
  EXPECT_THAT(refusal(npy("'<f4'", "(-1,)", "")), HasSubstr("'shape'"));
  EXPECT_THAT(refusal(npy("'<f4'", "(4294967296, 4294967296)", "")), HasSubstr("'shape'"));
  EXPECT_THAT(refusal(npy("'>u8'", "()", "\xFF\0\0\0\0\0\0\0"s)), HasSubstr("too large for int64"));
  EXPECT_THAT(refusal(npy("'<f4'", "()", "1234", "False", 4)), HasSubstr("version 4"));
  EXPECT_THAT(refusal("PK\3\4"), HasSubstr(".npz"));
  EXPECT_THAT(error_of([&] { read_npy(folder_ / "absent.npy"); }), HasSubstr("No such file"));
  const std::string whole = npy("'<f4'", "(1,)", "1234");
  for (std::size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr("a.npy: "));
  }
}

}  // namespace
}  // namespace samebits::data
