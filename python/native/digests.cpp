#include "python/native/digests.h"

#include <Random123/philox.h>

#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "python/native/binding.h"

namespace samebits::python {
namespace {

trace::Digest digest_of_text(PyObject* text) { return with_utf8(text, "backslashreplace", trace::digest_text); }

trace::Digest digest_of_bytes(PyObject* bytes) {
  const Py_ssize_t size = checked(PyBytes_Size(bytes));
  return trace::digest_text(std::string_view(PyBytes_AsString(bytes), size));
}

// The digest of the text that hex() gives.
trace::Digest digest_of_integer(PyObject* integer) {
  int overflow = 0;
  const std::int64_t number = PyLong_AsLongLongAndOverflow(integer, &overflow);
  if (overflow != 0) return digest_of_text(Ref::own(PyNumber_ToBase(integer, 16)));
  std::array<char, 20> text{'-', '0', 'x'};
  const std::uint64_t magnitude = number < 0 ? 0 - static_cast<std::uint64_t>(number) : number;
  const char* end = std::to_chars(text.data() + 3, text.data() + text.size(), magnitude, 16).ptr;
  return trace::digest_text({text.data() + (number < 0 ? 0 : 1), end});
}

// The digest of the text that float.hex() gives.
trace::Digest digest_of_float(PyObject* object) {
  const double number = PyFloat_AsDouble(object);
  if (!std::isnormal(number)) return digest_of_text(call_method(object, "hex"_s));
  const auto bits = std::bit_cast<std::uint64_t>(number);
  std::array<char, 32> text{'-', '0', 'x', '1', '.'};
  char* end = text.data() + 5;
  for (int shift = 48; shift >= 0; shift -= 4) *end++ = "0123456789abcdef"[(bits >> shift) & 15];
  const int exponent = static_cast<int>((bits >> 52) & 0x7ff) - 1023;
  *end++ = 'p';
  if (exponent >= 0) *end++ = '+';
  end = std::to_chars(end, text.data() + text.size(), exponent).ptr;
  return trace::digest_text({text.data() + (number < 0 ? 0 : 1), end});
}

// Digests the built-in types itself, and leaves their subclasses and all others to a Python function.
class Digester {
 public:
  // Takes that function, which is called with a value and its depth, and the depth from which containers are digested
  // by their type alone.
  explicit Digester(Arguments arguments) : other_(Ref::share(arguments[0])), deepest_(as_signed(arguments[1])) {}

  Ref digest(Arguments arguments) {
    PyObject* depth = arguments.optional(1, "depth"_s);
    return integer(of(arguments[0], depth == nullptr ? 0 : as_signed(depth)));
  }

 private:
  trace::Digest of(PyObject* value, std::int64_t depth) {
    if (PyLong_CheckExact(value) || PyBool_Check(value)) return digest_of_integer(value);
    if (PyFloat_CheckExact(value)) return digest_of_float(value);
    if (PyUnicode_CheckExact(value)) return digest_of_text(value);
    if (PyBytes_CheckExact(value)) return digest_of_bytes(value);
    if (value == Py_None) return trace::digest_text("NoneType");
    if (depth < deepest_) {
      if (PyList_CheckExact(value) || PyTuple_CheckExact(value)) return of_items(value, depth + 1);
      if (PyDict_CheckExact(value)) return of_items(Ref::own(PyDict_Items(value)), depth + 1);
    }
    return low_bits(call(other_, value, signed_integer(depth)));
  }

  trace::Digest of_items(PyObject* items, std::int64_t depth) {
    std::vector<trace::Digest> digests;
    digests.reserve(PyObject_Size(items));
    for_each(items, [&](PyObject* item) { digests.push_back(of(item, depth)); });
    return digest_words(digests);
  }

  Ref other_;
  std::int64_t deepest_;
};

Ref digest_memory(Arguments arguments) {
  const std::int64_t size = as_signed(arguments[1]);
  if (size < 0) raise(PyExc_ValueError, "the size of a block of memory is negative");
  return integer(digest_at(low_bits(arguments[0]), size));
}

// Takes an address, the size of a row in bytes, and the number of rows.
Ref digest_rows(Arguments arguments) {
  const std::uintptr_t address = low_bits(arguments[0]);
  const std::size_t size = checked(PyLong_AsSize_t(arguments[1]));
  const std::int64_t count = as_signed(arguments[2]);
  Ref digests = Ref::own(PyList_New(0));
  for (std::int64_t row = 0; row < count; ++row) {
    checked(PyList_Append(digests, integer(digest_at(address + row * size, size))));
  }
  return digests;
}

// Takes an address and the parts that samebits/recorder/states.py describes.
Ref digest_parts(Arguments arguments) {
  const std::uintptr_t address = low_bits(arguments[0]);
  trace::Digest digest = 0;
  for_each(arguments[1], [&](PyObject* part) {
    const auto number = [&](int index) { return low_bits(Ref::own(PySequence_GetItem(part, index))); };
    const bool empty = checked(PyTuple_Size(part)) > 2 && *pointer_to<char>(address + number(2)) == 0;
    digest = trace::combine(digest, empty ? 0 : digest_at(address + number(0), number(1)));
  });
  return integer(digest);
}

Ref digest_bytes(Arguments arguments) { return integer(digest_of_bytes(arguments[0])); }

Ref digest_text(Arguments arguments) { return integer(digest_of_text(arguments[0])); }

Ref combine(Arguments arguments) {
  std::vector<trace::Digest> digests;
  digests.reserve(arguments.size());
  for (PyObject* digest : arguments.positional()) digests.push_back(low_bits(digest));
  return integer(digest_words(digests));
}

// Takes a 64-bit key and the counter's high and low halves. Gives Philox4x32-10's block, with word 0 lowest.
Ref philox(Arguments arguments) {
  const auto key = std::bit_cast<r123::Philox4x32::key_type>(low_bits(arguments[0]));
  const auto counter =
      std::bit_cast<r123::Philox4x32::ctr_type>(std::array{low_bits(arguments[2]), low_bits(arguments[1])});
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(r123::Philox4x32()(counter, key));
  return Ref::own(PyNumber_Or(Ref::own(PyNumber_Lshift(integer(halves[1]), integer(64))), integer(halves[0])));
}

}  // namespace

void add_digests(PyObject* module) {
  add_function<digest_memory>(module, "digest_memory");
  add_function<digest_rows>(module, "digest_rows");
  add_function<digest_parts>(module, "digest_parts");
  add_function<digest_bytes>(module, "digest_bytes");
  add_function<digest_text>(module, "digest_text");
  add_function<combine>(module, "combine");
  add_function<philox>(module, "philox");
  Class<Digester>::add(module, "samebits.Digester", {Class<Digester>::method<&Digester::digest>("digest")});
}

}  // namespace samebits::python
