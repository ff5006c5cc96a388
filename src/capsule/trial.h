// Runs a capsule's op and looks for its fault. This loads drivers and runs the capsule's kernel, so use it only in a
// child process.
#pragma once

#include "src/capsule/capsule.h"

namespace samebits::capsule {

class Trial {
 public:
  // Throws ops::DeviceError, or ops::Error for a kernel that does not build.
  explicit Trial(const Capsule& capsule);

  // One run of the op on these inputs, in place of the capsule's own. An `unstable` op runs twice.
  Sighting attempt(std::span<const ops::Tensor> inputs);
  // Repeats the attempt until the fault shows, with many more tries if scheduling may decide whether it does.
  Sighting seek(std::span<const ops::Tensor> inputs);

  std::map<std::string, std::string> environment() const;

 private:
  Fault fault_;
  ops::Call call_;
  std::unique_ptr<ops::Device> device_;
  std::unique_ptr<ops::Device> reference_;  // null where the device is compared with itself
};

}  // namespace samebits::capsule
