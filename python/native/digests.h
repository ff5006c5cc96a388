// Digests of memory and of Python's built-in values. Stored locks hold them, so they must never change.
#pragma once

#include <bit>

#include "audit/trace/digest.h"
#include "python/native/objects.h"

namespace samebits::python {

template <class T>
const T* pointer_to(std::uintptr_t address) {
  return std::bit_cast<const T*>(address);
}

inline trace::Digest digest_at(std::uintptr_t address, std::size_t size) {
  return trace::digest_bytes({pointer_to<std::byte>(address), size});
}

inline trace::Digest digest_words(std::span<const std::uint64_t> words) {
  return trace::digest_bytes(std::as_bytes(words));
}

void add_digests(PyObject* module);

}  // namespace samebits::python
