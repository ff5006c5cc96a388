// What a scenario may use. docs/limits.md states the defaults.
#pragma once

#include <cstddef>
#include <optional>

namespace samebits::script {

struct Limits {
  std::size_t script_memory = std::size_t{1} << 30U;  // bytes of Lua's own values
  std::size_t tensor_size = std::size_t{4} << 30U;    // bytes of one tensor
  std::optional<std::size_t> memory;                  // bytes of the whole run; the default depends on the machine
  std::size_t nesting = 50;                           // graphs, gradients, branches, loops and scopes in one another
  std::size_t graph_size = 1'000'000;                 // ops in one graph, or under one gradient
  bool untrusted = false;                             // no kernel source, hidden file or link in a named path
};

// `limits.memory`, or its default on this machine.
std::size_t memory_limit(const Limits& limits);

// The exit statuses of a process that the watchdog ended. Its note then reads "LINE\nCAUSE\nFILE".
constexpr int kExitOutOfTime = 124;
constexpr int kExitOutOfMemory = 125;

}  // namespace samebits::script
