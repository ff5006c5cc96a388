#include "python/native/stacks.h"

#include <array>
#include <bit>
#include <unordered_map>

#include "python/native/binding.h"
#include "python/native/digests.h"

namespace samebits::python {
namespace {

// Odd multipliers, which keep an identity's parts from cancelling.
constexpr std::uint64_t kPerOrdinal = 0x9E3779B97F4A7C15;
constexpr std::uint64_t kPerStrand = 0xC2B2AE3D27D4EB4F;

// The stable ABI has no functions for most attributes of a frame. Calling their descriptors is nearly as quick.
class FrameAttribute {
 public:
  FrameAttribute(PyObject* frame, PyObject* name)
      : descriptor_(attribute(reinterpret_cast<PyObject*>(Py_TYPE(frame)), name).release()),
        get_(reinterpret_cast<descrgetfunc>(PyType_GetSlot(Py_TYPE(descriptor_), Py_tp_descr_get))) {}

  Ref of(PyObject* frame) const { return Ref::own(get_(descriptor_, frame, nullptr)); }

 private:
  PyObject* descriptor_;
  descrgetfunc get_;
};

Ref frame_before(PyObject* frame) {
  static const FrameAttribute back(frame, "f_back"_s);
  return back.of(frame);
}

std::uint64_t instruction_of(PyObject* frame) {
  static const FrameAttribute instruction(frame, "f_lasti"_s);
  return low_bits(instruction.of(frame));
}

Ref code_of(PyObject* frame) {
  return Ref::own(reinterpret_cast<PyObject*>(PyFrame_GetCode(reinterpret_cast<PyFrameObject*>(frame))));
}

// None in a thread that runs no Python code.
Ref innermost_frame() {
  auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  return frame == nullptr ? none() : Ref::share(frame);
}

// Remembers the site of each op and call stack.
class SiteCache {
 public:
  // Takes the function that makes the site of an op at the current stack.
  explicit SiteCache(Arguments arguments) : make_site_(Ref::share(arguments[0])) {}

  Ref here(Arguments arguments) {
    PyObject* op = arguments[0];
    PyObject* given = arguments.optional(1, "frame"_s);
    if (given != nullptr && Py_TYPE(given) != Py_TYPE(innermost_frame().get())) raise(PyExc_TypeError, "not a frame");
    const Ref start = given != nullptr ? Ref::share(given) : innermost_frame();
    trace::Digest key = checked(PyObject_Hash(op));
    for (Ref frame = start; frame != Py_None; frame = frame_before(frame)) {
      const std::array words{key, std::uint64_t{std::bit_cast<std::uintptr_t>(code_of(frame).get())},
                             instruction_of(frame)};
      key = digest_words(words);
    }
    if (const auto known = sites_.find(key); known != sites_.end()) return known->second;

    for (Ref frame = start; frame != Py_None; frame = frame_before(frame)) {
      const Ref code = code_of(frame);
      codes_.emplace(code, code);
    }
    Ref site = call(make_site_, op);
    sites_.emplace(key, site);
    return site;
  }

 private:
  Ref make_site_;
  std::unordered_map<trace::Digest, Ref> sites_;
  std::unordered_map<PyObject*, Ref> codes_;  // kept alive, since their addresses are in the keys
};

// Takes a mapping from files to their owners, and the owner to skip. Gives the innermost frame of any other, or None.
Ref first_frame(Arguments arguments) {
  Ref frame = innermost_frame();
  for (; frame != Py_None; frame = frame_before(frame)) {
    const Ref owner = Ref::own(PyObject_GetItem(arguments[0], attribute(code_of(frame), "co_filename"_s)));
    if (owner != arguments[1]) break;
  }
  return frame;
}

// Takes a mapping from files to their owners, an owner, a trace function, and the three arguments for it. Calls that
// function only for the owner's frames: a trace function sees every call, and most are the libraries' or our own.
Ref trace_owned(Arguments arguments) {
  const Ref file = attribute(attribute(arguments[3], "f_code"_s), "co_filename"_s);
  if (Ref::own(PyObject_GetItem(arguments[0], file)) != arguments[1]) return none();
  return call(arguments[2], arguments[3], arguments[4], arguments[5]);
}

// Takes a Journal and a Site.
Ref next_identity(Arguments arguments) {
  const Ref context = attribute(arguments[0], "context"_s);
  const Ref step = attribute(arguments[0], "step"_s);
  if (as_signed(attribute(context, "ordinals_step"_s)) != as_signed(step)) {
    set_attribute(context, "ordinals_step"_s, step);
    set_attribute(context, "ordinals"_s, Ref::own(PyDict_New()));
  }
  const Ref ordinals = attribute(context, "ordinals"_s);
  const Ref key = attribute(arguments[1], "key"_s);
  const Ref previous = find_item(ordinals, key);
  const std::uint64_t ordinal = previous == nullptr ? 1 : low_bits(previous) + 1;
  checked(PyDict_SetItem(ordinals, key, integer(ordinal)));
  return integer(low_bits(key) + ordinal * kPerOrdinal + low_bits(attribute(context, "strand"_s)) * kPerStrand);
}

}  // namespace

void add_stacks(PyObject* module) {
  Class<SiteCache>::add(module, "samebits.SiteCache", {Class<SiteCache>::method<&SiteCache::here>("here")});
  add_function<first_frame>(module, "first_frame");
  add_function<trace_owned>(module, "trace_owned");
  add_function<next_identity>(module, "next_identity");
}

}  // namespace samebits::python
