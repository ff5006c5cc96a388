// Runs a check once for each SIMD target that this CPU has, down to the one that uses no vector instructions.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

namespace samebits::test {

template <class Check>
void on_every_simd_target(const Check& check) {
  struct Forced {
    explicit Forced(std::int64_t target) { hwy::SetSupportedTargetsForTest(target); }
    ~Forced() { hwy::SetSupportedTargetsForTest(0); }
  };
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    const Forced forced(target);
    check();
  }
}

}  // namespace samebits::test
