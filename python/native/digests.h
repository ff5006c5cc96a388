// Digests of memory and of Python's built-in values. Stored locks hold them, so they must never change.
#pragma once

#include "audit/trace/digest.h"
#include "python/native/objects.h"

namespace samebits::python {

inline trace::Digest digest_at(std::uintptr_t address, std::size_t size) {
  return trace::digest_bytes({reinterpret_cast<const std::byte*>(address), size});  // NOLINT(performance-no-int-to-ptr)
}

inline trace::Digest digest_words(std::span<const std::uint64_t> words) {
  return trace::digest_bytes(std::as_bytes(words));
}

void add_digests(PyObject* module);

}  // namespace samebits::python
