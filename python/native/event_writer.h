// Writes the events of audit/trace/events.h from Python objects.
#pragma once

#include <deque>
#include <optional>

#include "python/native/binding.h"
#include "python/native/late_digests.h"

namespace samebits::python {

// Keeps events in memory until it is opened, since a process learns its rank only after it has started.
class EventWriter {
 public:
  // Takes the owner, whose `declare(site)`, `begin()` and `open()` are called when a site is first named, before the
  // first event, and when many events are waiting.
  explicit EventWriter(Arguments arguments);

  // The id of a Python `Site`, which is declared in this trace on first use.
  trace::SiteId site_id(PyObject* site);
  void write(trace::Event&& event);

  Ref emit(Arguments arguments);
  Ref op(Arguments arguments);
  Ref open(Arguments arguments);
  Ref expect(Arguments arguments);
  Ref settle(Arguments arguments);
  Ref flush(Arguments arguments);
  Ref stop(Arguments arguments);

 private:
  void store(trace::Event&& event);
  void store_settled();

  Ref owner_;
  LateDigests late_;
  std::optional<trace::Writer> file_;
  std::deque<trace::Event> waiting_;
  std::vector<bool> declared_;  // by site id
  bool begun_ = false;
  bool stopped_ = false;
};

// From a `Value`, or any sequence or dictionary of its fields.
trace::Value read_value(PyObject* value);

void add_event_writer(PyObject* module);

}  // namespace samebits::python
