// Passes xtensor's arrays through the installed library, and prints what comes back.
#include <samebits/run.h>
#include <samebits/xtensor.h>

#include <iostream>

namespace {

using samebits::to_tensor;

template <class T>
void print(const char* name, const samebits::Tensor& tensor) {
  const xt::xarray<T> array = samebits::to_xarray<T>(tensor);
  std::cout << name;
  for (const std::size_t length : array.shape()) std::cout << ' ' << length;
  std::cout << ':';
  for (const T value : array) std::cout << ' ' << value;
  std::cout << '\n';
}

}  // namespace

int main() try {
  samebits::Run run({});
  const xt::xarray<float> x{{1, 2, 3}, {4, 5, 6}};
  const xt::xarray<float, xt::layout_type::column_major> by_columns = x;
  print<float>("product", run.apply("matmul", {to_tensor(x), to_tensor(x)}, {.transpose_b = true}));
  print<float>("column-major", to_tensor(by_columns));
  print<int>("expression", to_tensor(xt::xarray<int>{2, 5} * 2 + 1));
  print<double>("scalar", to_tensor(xt::xarray<double>(2.5)));
  print<float>("empty", to_tensor(xt::xarray<float>::from_shape({0, 3})));
  print<bool>("mask", to_tensor(x > 2));
  print<std::int64_t>("large", to_tensor(xt::xarray<std::int64_t>{(std::int64_t{1} << 53) + 1}));
  print<double>("mismatch", to_tensor(x));
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
}
