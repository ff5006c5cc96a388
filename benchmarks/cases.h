// The benchmarks, under the names that `samebits bench` pairs up:
//
//   NAME/samebits and NAME/baseline:LABEL                       a comparison
//   price/OP/SIZE/DEVICE/native and .../reproducible            the price of determinism
#pragma once

#include <string>

namespace samebits::benchmarks {

void register_cpu_cases();
// `device` is the id of an OpenCL device that exists.
void register_opencl_cases(const std::string& device);

}  // namespace samebits::benchmarks
