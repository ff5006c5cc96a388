#include "audit/trace/c_api.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <thread>

#include "audit/trace/reader.h"

namespace samebits::trace {
namespace {

TEST(CApi, ThreadsWriteToOneTraceWhileItIsOpenedAndFlushed) {
  constexpr int kThreads = 4;
  constexpr int kEventsEach = 2000;
  const std::string file = testing::TempDir() + "samebits-c-api-" + std::to_string(getpid());
  SamebitsTrace* trace = samebits_trace_new();
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int site = 0; site < kThreads; ++site) {
      threads.emplace_back([=] {
        for (int count = 0; count < kEventsEach; ++count) {
          const std::string op = "[" + std::to_string(site) + "," + std::to_string(count) + "]";
          EXPECT_STREQ(samebits_trace_write(trace, "op", op.c_str()), nullptr);
          if (count % 100 == 0) samebits_trace_flush(trace);
        }
      });
    }
    EXPECT_STREQ(samebits_trace_open(trace, file.c_str(), "{}"), nullptr);
  }
  samebits_trace_free(trace);

  std::vector<Identity> counts(kThreads);
  for (Reader reader(file); const Event* event = reader.next();) {
    const auto& op = std::get<Op>(*event);
    ASSERT_EQ(op.identity, counts.at(op.site)++);
  }
  EXPECT_EQ(counts, std::vector<Identity>(kThreads, kEventsEach));
  std::filesystem::remove(file);
}

}  // namespace
}  // namespace samebits::trace
