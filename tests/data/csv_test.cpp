#include <cmath>

#include "src/data/csv_reader.h"
#include "tests/data/scratch.h"

namespace samebits::data {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class Csv : public Scratch {
 protected:
  CsvTable table(const std::string& text, const CsvOptions& options = {}) const {
    return read_csv(file("t.csv", text), options);
  }
  std::vector<double> values(const std::string& text, const CsvOptions& options = {}) const {
    return values_of(table(text, options).values);
  }
  std::string refusal(const std::string& text, const CsvOptions& options = {}) const {
    return error_of([&] { table(text, options); });
  }
};

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string bytes;
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

TEST_F(Csv, EveryWayToSaveOneTableGivesOneTensor) {
  const std::string clean = "dose,body mass\n1.5,-2\n0.25,1234.5\n";
  const std::vector<std::string> texts{
      clean,
      "\xEF\xBB\xBF" + clean,
      "\xFF\xFE" + utf16(clean, false),
      "\xFE\xFF" + utf16(clean, true),
      utf16(clean, false),
      "dose,body mass\r\n1.5,-2\r\n0.25,1234.5",
      "dose,body mass\r1.5,-2\r0.25,1234.5\r\x1A",
      "dose;body mass\n1.5;-2\n0.25;1234.5\n",
      "dose;body mass\n1,5;-2\n0,25;1.234,5\n",
      "dose;body mass\n1,5;\u22122\n0,25;1\u00A0234,5\n",
      "sep=|\ndose|body mass\n1.5|-2\n0.25|1'234.5\n",
      "dose\tbody mass\n1,5\t-2\n0,25\t1234,5\n",
      "dose   body mass\n 1.5          -2\n0.25      1234.5\n",
      "dose body_mass\n1,5   -2\n0,25 1234,5\n",
      "dose \"body mass\"\n1.5\t\t-2\n0.25 1234.5\n",
      "\"dose\",\"body\nmass\"\n\"1,5\",\"-2\"\n\"0,25\",\"1234,5\"\n",
      " DOSE , Body-Mass \n +1.5 , -2. \n .25 , \"1,234.5\" \n",
      "\n\ndose,body mass\n\n1.5,-2\n,\n  \n2.5E-1,1234.5\n,,\n",
      "Trial 7, 5\" tubes\nExported 2024-01-02\n\ndose,body mass\n1.5,-2\n0.25,1234.5\n",
      "R\xE9sultats;;\n;;\ndose;body mass;\n1,5;-2;\n0,25;1234,5;\n",
      "dose,body mass\n1.5,-2,\n0.25,1234.5,\n",
      "# made by hand\n# dose,body mass\n1.5,-2\n# 9,9\n0.25,1234.5\n",
      "dose,body mass\n# mg,kg\n1.5,-2\ndose,body mass\n0.25,1234.5\n",
      ",dose,body mass\n0,1.5,-2\n1,0.25,1234.5\n",
  };
  for (const std::string& text : texts) {
    SCOPED_TRACE(text);
    ASSERT_EQ(refusal(text), "no error");
    EXPECT_THAT(table(text).values.shape(), ElementsAre(2, 2));
    EXPECT_THAT(values(text), ElementsAre(1.5, -2, 0.25, 1234.5));
    EXPECT_THAT(values(text, {.columns = {"body mass", "dose"}}), ElementsAre(-2, 1.5, 1234.5, 0.25));
  }
}

TEST_F(Csv, NeedsNoHeader) {
  for (const char* text :
       {"1,2\n3,4\n", "My table\n1.0,2\n3,4", "My table,\n1,2\n3,4", " 1  2\n 3  4\n", "1,0;2\n3;4,0"}) {
    EXPECT_THAT(values(text), ElementsAre(1, 2, 3, 4)) << text;
    EXPECT_TRUE(table(text).names.empty()) << text;
  }
}

TEST_F(Csv, ReadsOneColumn) {
  for (const char* text :
       {"1.5\n2\n", "x\n1.5\n2\n", "A long title\n\nx\n1.5\n2\n", "x\n1,5\n2\n", "x\n\"1,5\"\n2,0"}) {
    EXPECT_THAT(values(text, {.columns = {0}}), ElementsAre(1.5, 2)) << text;
  }
  EXPECT_THAT(values("x\n1,5\n2,5\n", {.columns = {"x"}}), ElementsAre(1.5, 2.5));
  EXPECT_THAT(values("1,5\n2,5\n", {.decimal = ','}), ElementsAre(1.5, 2.5));
}

TEST_F(Csv, ChoosesColumnsAndCodesWords) {
  const std::string text = "name,\u00C2ge,kind\n\"Roe, J.\",31,None\nLi Na,4,CAT\n";
  const CsvOptions options{.columns = {"\u00E2GE", -1}, .categories = {{"kind", {"cat", "None"}}}};
  EXPECT_THAT(values(text, options), ElementsAre(31, 1, 4, 0));
  EXPECT_THAT(table(text, options).names, ElementsAre("\u00C2ge", "kind"));
  EXPECT_THAT(values("a,A\n1,2\n", {.columns = {"A"}}), ElementsAre(2));
  EXPECT_THAT(values("id,2019\n1,TRUE\n", {.columns = {"2019"}}), ElementsAre(1));
}

TEST_F(Csv, MissingValuesFollowThePolicy) {
  for (const char* word : {"?", "NA", "", "n/a", "NaN", "#N/A", "null"}) {
    const std::string text = "a,b\n"s + word + ",1\n2,3\n";
    EXPECT_THAT(refusal(text), testing::ContainsRegex("t.csv:2: .* in column 'a' is a missing value"));
    EXPECT_THAT(values(text, {.missing = Missing::drop_row}), ElementsAre(2, 3));
    EXPECT_THAT(values(text, {.missing = Missing::fill, .fill = -1}), ElementsAre(-1, 1, 2, 3));
    EXPECT_THAT(values(text, {.columns = {"b"}}), ElementsAre(1, 3));
  }
  const CsvOptions zeros{.missing = Missing::fill};
  EXPECT_THAT(values("a,b\nNA,NA\n1,2\n", zeros), ElementsAre(0, 0, 1, 2));
  EXPECT_THAT(values("?,?\n1,2\n", zeros), ElementsAre(0, 0, 1, 2));
  EXPECT_THAT(values("1\t\t3\n4\t5\t\n", zeros), ElementsAre(1, 0, 3, 4, 5, 0));
}

TEST_F(Csv, IntegersAreExact) {
  const ops::Tensor tensor = table("9007199254740993,2.0\n", {.dtype = ops::DType::int64}).values;
  EXPECT_EQ(tensor.integer_at(0), 9007199254740993);
  EXPECT_EQ(tensor.integer_at(1), 2);
  EXPECT_THAT(refusal("1,2.5\n", {.dtype = ops::DType::int32}), HasSubstr(":1: '2.5' in column 1 does not fit int32"));
  EXPECT_THAT(refusal("3000000000\n", {.dtype = ops::DType::int32}), HasSubstr("does not fit int32"));
}

TEST_F(Csv, OtherCellsOrOptionsSettleAmbiguousNumbers) {
  EXPECT_THAT(values("a;b\n1,250;0,5\n"), ElementsAre(1.25, 0.5));
  EXPECT_THAT(values("a;b\n1.250;0,5\n900;1\n"), ElementsAre(1250, 0.5, 900, 1));
  EXPECT_THAT(values("a,b\n1.250,2\n"), ElementsAre(1.25, 2));
  EXPECT_THAT(values("a;b\n1,250;2\n", {.decimal = '.'}), ElementsAre(1250, 2));
  EXPECT_THAT(values("a;b\n1,250;2\n", {.decimal = ','}), ElementsAre(1.25, 2));
  EXPECT_THAT(values("0,1\n2.5,3.5\n", {.header = true}), ElementsAre(2.5, 3.5));
  EXPECT_THAT(values("1,1\n2,2\nend\n", {.skip = 1, .skip_footer = 1}), ElementsAre(2, 2));
}

TEST_F(Csv, RefusesWithLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"a;b\n1,250;2\n", ":2: '1,250' in column 'a' may mean 1250 or 1.250"},
      {"a;b\n1.250;2\n", ":2: '1.250' in column 'a' may mean 1.250 or 1250"},
      {"a;b\n1.250;0,5\n", ":2: '1.250' in column 'a' may mean"},
      {"a;b\n1,5;2\n1.5;2\n", ":3: '1.5' in column 'a' does not use the decimal mark ','"},
      {"x\n1,5\n2,5\n", ":2: '1,5' may be one number or two cells"},
      {"0,1\n2.5,3.5\n", ":1: 0, 1, ... may be names or values"},
      {"a,b\n1,5,2,5\n3,5,4,5\n", ":1: the row that starts with 'a' has 2 cells, but the table has 4"},
      {"a,b\n1,2\n\n3\n5,6\n", ":4: the row that starts with '3' has 1 cell, but the header on line 1 has 2"},
      {"a,b\n1,2\n3,4,5\n5,6\n", ":3: the row that starts with '3' has 3 cells"},
      {"a,b\n7\n1,2\n3,4\n", ":2: the row that starts with '7' has 1 cell"},
      {"1,oops\n1,2\n3,4\n", ":1: 'oops' in column 1 is not a number"},
      {"a\noops\n1\n2\n", ":2: 'oops' in column 'a' is not a number"},
      {"a,b\noops,2kg\n1,2\n3,4\n", ":2: 'oops' in column 'a' is not a number"},
      {"a,b\n1kg,2kg\n1,2\n3,4\n", ":2: '1kg' in column 'a' is not a number"},
      {"\"a\nb\",c\n1,2\n3,4\x1b\n", ":4: '4\\x1b' in column 'c' is not a number"},
      {"a,b\n1,2\n#DIV/0!,4\n", ":3: '#DIV/0!' in column 'a' is not a number"},
      {"a,b\nx,1\n", ":2: 'x' in column 'a' is not a number; leave the column out"},
      {"a,b\n1,2\n\"3,4\n5,6\n", ":3: a quote that opens here is not closed"},
      {"a,b\n1,2\nTotal,2\n", ":3: the last row, 'Total', looks like a sum"},
      {"a,b\n1,1e60\n", ":2: '1e60' in column 'b' does not fit float32"},
      {"a,b\n1,\0\n"s, ":2: it has a zero byte"},
      {"\xFF\xFE" + utf16("a\n1", false) + "2", ":2: '1\uFFFD'"},
      {"a,b\n", ": it has a header but no rows"},
      {"", ": it has no rows"},
      {"PK\3\4", ": it is not text but a spreadsheet"},
  };
  for (const auto& [text, message] : cases) EXPECT_THAT(refusal(text), HasSubstr("t.csv" + message)) << text;
  EXPECT_THAT(refusal("a,b\n1,2\n", {.columns = {"c"}}),
              HasSubstr(":1: there is no column 'c'; the header has 'a', 'b'"));
  EXPECT_THAT(refusal("a,a\n1,2\n", {.columns = {"a"}}), HasSubstr("columns 0 and 1 are both named 'a'"));
  EXPECT_THAT(refusal("1,2\n", {.columns = {2}}), HasSubstr("there is no column 2"));
}

}  // namespace
}  // namespace samebits::data
