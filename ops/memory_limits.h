// How much memory tensors may take. The limits hold for the whole process; `Reservation` in host.h enforces them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace samebits::ops {

// The machine's memory, or the container's share of it.
std::size_t usable_memory();

// Until this is called, both limits are half of the usable memory.
void limit_tensors(std::size_t bytes_of_one, std::size_t bytes_of_all);

// The limit that last refused a tensor. The Error that says so changes its type on the way to a script.
enum class Shortage : std::uint8_t { none, one_tensor, all_tensors };
Shortage last_shortage();

std::string size_text(std::size_t bytes);  // "1.5 GiB"

}  // namespace samebits::ops
