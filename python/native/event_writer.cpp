#include "python/native/event_writer.h"

#include <array>

#include "audit/trace/codec.h"

namespace samebits::python {
namespace {

constexpr std::size_t kMostWaitingEvents = 50'000;

template <class T>
void read_field(EventWriter* writer, PyObject* object, T& value);

// The place of each field within a record, found once, so that setting one by name costs a few comparisons of pointers.
template <trace::codec::Record T>
class Fields {
 public:
  static const Fields& all() {
    static const Fields& fields = *new Fields;
    return fields;
  }

  void set(EventWriter* writer, T& record, std::size_t index, PyObject* value) const {
    if (index >= fields_.size()) throw trace::Error("too many fields for " + std::string(T::kName));
    fields_[index].read(writer, value, reinterpret_cast<char*>(&record) + fields_[index].offset);
  }

  std::size_t index_of(PyObject* name) const {
    auto found = std::ranges::find(fields_, name, &Field::name);
    if (found == fields_.end()) {  // a name that was built at run time is not interned
      found =
          std::ranges::find_if(fields_, [&](const Field& field) { return PyUnicode_Compare(field.name, name) == 0; });
    }
    if (found == fields_.end()) throw trace::Error("unknown field " + as_text(name) + " of " + std::string(T::kName));
    return found - fields_.begin();
  }

  void set_keywords(EventWriter* writer, T& record, Arguments arguments) const {
    arguments.for_each_keyword([&](PyObject* name, PyObject* value) { set(writer, record, index_of(name), value); });
  }

 private:
  struct Field {
    PyObject* name;
    std::ptrdiff_t offset;
    void (*read)(EventWriter*, PyObject*, void*);
  };

  Fields() {
    T sample;
    T::fields(sample, [&]<class Member>(const char* name, Member& member) {
      fields_.push_back({Ref::own(PyUnicode_InternFromString(name)).release(),
                         reinterpret_cast<char*>(&member) - reinterpret_cast<char*>(&sample),
                         [](EventWriter* writer, PyObject* object, void* place) {
                           read_field(writer, object, *static_cast<Member*>(place));
                         }});
    });
  }

  std::vector<Field> fields_;
};

template <class Visit>
void for_each_entry(PyObject* dictionary, Visit visit) {
  if (!PyDict_Check(dictionary)) raise(PyExc_TypeError, "expected a dictionary");
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dictionary, &at, &key, &value) != 0;) visit(Ref::share(key), Ref::share(value));
}

// A record is a dictionary of some of its fields, or a sequence of its first ones.
template <trace::codec::Record T>
void read_record(EventWriter* writer, PyObject* object, T& record) {
  const Fields<T>& fields = Fields<T>::all();
  if (PyDict_Check(object)) {
    for_each_entry(object,
                   [&](PyObject* name, PyObject* value) { fields.set(writer, record, fields.index_of(name), value); });
  } else {
    std::size_t index = 0;
    for_each(object, [&](PyObject* value) { fields.set(writer, record, index++, value); });
  }
}

template <class T>
void read_field(EventWriter* writer, PyObject* object, T& value) {
  if constexpr (trace::codec::Record<T>) {
    read_record(writer, object, value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = as_text(object);
  } else if constexpr (std::is_same_v<T, double>) {
    value = checked(PyFloat_AsDouble(object));
  } else if constexpr (std::is_same_v<T, bool>) {
    value = truth(object);
  } else if constexpr (std::is_same_v<T, trace::SiteId>) {
    value = PyIndex_Check(object) != 0 || writer == nullptr ? low_bits(object) : writer->site_id(object);
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    value = static_cast<T>(low_bits(object));
  } else if constexpr (requires { value.emplace_back(); }) {
    for_each(object, [&](PyObject* item) { read_field(writer, item, value.emplace_back()); });
  } else {
    for_each_entry(object, [&](PyObject* key, PyObject* item) { read_field(writer, item, value[as_text(key)]); });
  }
}

template <std::size_t kIndex = 0>
trace::Event read_event(EventWriter* writer, std::string_view name, Arguments arguments) {
  if constexpr (kIndex == std::variant_size_v<trace::Event>) {
    throw trace::Error("unknown event " + std::string(name));
  } else {
    using Record = std::variant_alternative_t<kIndex, trace::Event>;
    if (name != Record::kName) return read_event<kIndex + 1>(writer, name, arguments);
    trace::Event event(std::in_place_index<kIndex>);
    Fields<Record>::all().set_keywords(writer, std::get<kIndex>(event), arguments);
    return event;
  }
}

}  // namespace

trace::Value read_value(PyObject* value) {
  trace::Value record;
  read_record(nullptr, value, record);
  return record;
}

EventWriter::EventWriter(Arguments arguments) : owner_(Ref::share(arguments[0])) {}

trace::SiteId EventWriter::site_id(PyObject* site) {
  const auto id = static_cast<trace::SiteId>(low_bits(attribute(site, "id"_s)));
  if (id >= declared_.size()) declared_.resize(2 * std::size_t{id} + 1);
  if (!declared_[id]) {
    call_method(owner_, "declare"_s, site);
    declared_[id] = true;
  }
  return id;
}

void EventWriter::write(trace::Event&& event) {
  if (!std::exchange(begun_, true)) call_method(owner_, "begin"_s);
  if (!late_.in_use()) return store(std::move(event));
  late_.hold(std::move(event));
  store_settled();
}

void EventWriter::store_settled() {
  for (trace::Event event; late_.release(event); event = {}) store(std::move(event));
}

void EventWriter::store(trace::Event&& event) {
  if (stopped_) return;
  if (file_) return file_->write(event);
  waiting_.push_back(std::move(event));
  if (waiting_.size() == kMostWaitingEvents) call_method(owner_, "open"_s);
}

Ref EventWriter::emit(Arguments arguments) {
  write(with_utf8(arguments[0], "replace", [&](std::string_view name) { return read_event(this, name, arguments); }));
  return none();
}

Ref EventWriter::op(Arguments arguments) {
  const std::array names{"site"_s, "identity"_s, "inputs"_s,      "output"_s,
                         "kind"_s, "device"_s,   "host_inputs"_s, "elements"_s};
  if (arguments.size() > names.size()) raise(PyExc_TypeError, "too many arguments for an op");
  const auto& fields = Fields<trace::Op>::all();
  trace::Op op{.device = "cpu"};
  for (std::size_t at = 0; at < arguments.size(); ++at) fields.set(this, op, fields.index_of(names[at]), arguments[at]);
  fields.set_keywords(this, op, arguments);
  write(std::move(op));
  return none();
}

Ref EventWriter::open(Arguments arguments) {
  const Ref path = Ref::own(PyUnicode_EncodeFSDefault(arguments[0]));
  trace::Header header;
  read_record(this, arguments[1], header);
  file_.emplace(PyBytes_AsString(path), header);
  for (const trace::Event& event : std::exchange(waiting_, {})) file_->write(event);
  return none();
}

Ref EventWriter::expect(Arguments arguments) {
  late_.expect(low_bits(arguments[0]));
  return none();
}

Ref EventWriter::settle(Arguments arguments) {
  std::unordered_map<trace::Digest, trace::Digest> batch;
  for_each_entry(arguments[0], [&](PyObject* token, PyObject* digest) { batch[low_bits(token)] = low_bits(digest); });
  late_.settle(std::move(batch));
  store_settled();
  return none();
}

Ref EventWriter::flush(Arguments /*arguments*/) {
  if (file_) file_->flush();
  return none();
}

Ref EventWriter::stop(Arguments /*arguments*/) {
  stopped_ = true;
  return none();
}

void add_event_writer(PyObject* module) {
  using Writer = Class<EventWriter>;
  Writer::add(module, "samebits.Writer",
              {Writer::method<&EventWriter::emit>("emit"), Writer::method<&EventWriter::op>("op"),
               Writer::method<&EventWriter::open>("open"), Writer::method<&EventWriter::flush>("flush"),
               Writer::method<&EventWriter::expect>("expect"), Writer::method<&EventWriter::settle>("settle"),
               Writer::method<&EventWriter::stop>("stop")});
  checked(PyModule_AddObjectRef(module, "TraceError", trace_error_class()));
}

}  // namespace samebits::python
