// What a node needs to know about the calls that led to it.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "audit/trace/digest.h"
#include "src/engine/value.h"

namespace samebits::engine {

struct Context {
  // One entry for each enclosing graph call, tape, arm and loop iteration, outermost first.
  std::vector<Identity> scopes;
  std::uint64_t kernel_salt = 0;  // distinguishes the copies of a graph, which own separate random kernels
  std::string_view variant = "plain";
  SiteId caller = 0;
  bool evaluation = false;

  // Combines a local identity with the scopes, innermost first. In that order a graph can apply its own scopes while it
  // is traced, and its caller's when it runs.
  Identity identify(Identity local, std::size_t outermost = 0) const {
    for (std::size_t depth = scopes.size(); depth > outermost; --depth)
      local = trace::combine(scopes[depth - 1], local);
    return local;
  }
};

// Gives `target` another value until the end of the block.
template <class T>
class Override {
 public:
  Override(T& target, T value) : target_(target), saved_(std::exchange(target, std::move(value))) {}
  ~Override() { target_ = std::move(saved_); }
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;

 private:
  T& target_;
  T saved_;
};

// Keeps `item` on top of `stack` until the end of the block.
template <class T>
class Pushed {
 public:
  Pushed(std::vector<T>& stack, T item) : stack_(stack) { stack.push_back(std::move(item)); }
  ~Pushed() { stack_.pop_back(); }
  Pushed(const Pushed&) = delete;
  Pushed& operator=(const Pushed&) = delete;

 private:
  std::vector<T>& stack_;
};

// The scopes of a while loop's condition and body in one iteration.
inline Identity condition_scope(std::uint64_t iteration) { return 2 * iteration; }
inline Identity body_scope(std::uint64_t iteration) { return 2 * iteration + 1; }

}  // namespace samebits::engine
