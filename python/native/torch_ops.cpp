#include "python/native/torch_ops.h"

#include <cmath>
#include <deque>
#include <unordered_map>

#include "python/native/digests.h"
#include "python/native/event_writer.h"
#include "python/native/torch_tensors.h"

namespace samebits::python {
namespace {

constexpr std::int64_t kLargeBytes = 4 << 20;
constexpr std::int64_t kScratchBytes = 1 << 16;
// View ops are not recorded, so a view's backward op is placed at the next recorded op, within this many nodes.
constexpr int kViewNodes = 8;
constexpr std::size_t kMostNodes = 1 << 17;

// Marks are the bits of a Python integer, which lineage.py assigns. The lowest is its FROM_MODEL.
bool from_model(PyObject* marks) { return (low_bits(marks) & 1) != 0; }
Ref joined(PyObject* left, PyObject* right) { return Ref::own(PyNumber_Or(left, right)); }
bool share_a_mark(PyObject* left, PyObject* right) { return truth(Ref::own(PyNumber_And(left, right))); }

// A copy of the Python Schema's fields.
struct Schema {
  explicit Schema(const Ref& source)
      : object(source),
        name(attribute(source, "name"_s)),
        function(attribute(source, "call"_s)),
        outs(attribute(source, "outs"_s)),
        kind(static_cast<trace::OpKind>(low_bits(attribute(source, "kind"_s)))),
        first_read(as_signed(attribute(source, "first_read"_s))),
        unread(low_bits(attribute(source, "unread"_s))),
        writes(truth(attribute(source, "written"_s))),
        first_result_only(truth(attribute(source, "first_result_only"_s))),
        elementwise(truth(attribute(source, "elementwise"_s))),
        may_not_block(truth(attribute(source, "may_not_block"_s))),
        ignored(truth(attribute(source, "ignored"_s))),
        noted(truth(attribute(source, "noted"_s))) {}

  Ref object, name, function, outs;
  trace::OpKind kind;
  Py_ssize_t first_read;
  std::uint64_t unread;
  bool writes, first_result_only, elementwise, may_not_block, ignored, noted;
  std::unordered_map<PyObject*, Ref> backward_sites;  // by the forward op's site
};

struct KnownTensor {
  std::int64_t size = 0;
  trace::Digest digest = 0;
  Ref marks;
};

// What is learnt before an op runs, since it may write to its inputs.
struct Call {
  Ref site;
  std::vector<trace::Digest> inputs;
  trace::Digest host_inputs = 0;
  std::string options;
  Ref marks;
};

class OpDispatcher {
 public:
  // Takes the owner, the TensorReader, and the torch module.
  explicit OpDispatcher(Arguments arguments)
      : owner_(Ref::share(arguments[0])),
        reader_object_(Ref::share(arguments[1])),
        reader_(Class<TensorReader>::of(reader_object_)),
        recorder_(attribute(owner_, "recorder"_s)),
        context_(attribute(recorder_, "context"_s)),
        here_(attribute(attribute(recorder_, "sites"_s), "here"_s)),
        lineage_(attribute(owner_, "lineage"_s)),
        marks_(attribute(lineage_, "marks"_s)),
        drawn_(attribute(lineage_, "drawn"_s)),
        buffers_(attribute(owner_, "buffers"_s)),
        large_(attribute(owner_, "large"_s)),
        current_node_(attribute(attribute(arguments[2], "_C"_s), "_current_autograd_node"_s)),
        sequence_number_(attribute(attribute(attribute(arguments[2], "_C"_s), "_autograd"_s), "_get_sequence_nr"_s)),
        gradients_enabled_(attribute(arguments[2], "is_grad_enabled"_s)),
        dtype_class_(attribute(arguments[2], "dtype"_s)),
        fills_memory_(truth(attribute(attribute(recorder_, "settings"_s), "fill_memory"_s))) {}

  // The signature of __torch_dispatch__: the mode, the op, the types, and the op's arguments and keywords.
  Ref dispatch(Arguments arguments) {
    PyObject* op = arguments[1];
    PyObject* given = arguments.optional(3, "args"_s);
    const Ref args = given != nullptr ? Ref::own(PySequence_Tuple(given)) : tuple();
    PyObject* kwargs = arguments.optional(4, "kwargs"_s);
    if (kwargs != nullptr && checked(PyDict_Size(kwargs)) == 0) kwargs = nullptr;

    Schema* schema = nullptr;
    if (!reader_.is_capturing()) guarded(op, [&] { schema = schema_of(op); });
    if (schema == nullptr) return Ref::own(PyObject_Call(op, args, kwargs));
    const bool recorded = !schema->ignored && !truth(attribute(context_, "muted"_s));
    std::optional<Call> begun;
    if (recorded) guarded(op, [&] { begun = before(*schema, args, kwargs); });
    Ref result = Ref::own(PyObject_Call(schema->function, args, kwargs));
    if (begun) guarded(op, [&] { after(*schema, args, kwargs, result, *begun); });
    if (!recorded && schema->noted) guarded(op, [&] { call_method(owner_, "note"_s, schema->object, result); });
    return result;
  }

  // The digest that an op would record for this input.
  Ref digest(Arguments arguments) {
    PyObject* tensor = arguments[0];
    const std::optional<Block> block = reader_.block(tensor);
    const std::optional<KnownTensor> known = block ? remembered(block->storage, tensor) : std::nullopt;
    return integer((known ? *known : read(tensor)).digest);
  }

  Ref forget(Arguments /*arguments*/) {
    computed_.clear();
    return none();
  }

 private:
  // A failure of the recorder's own becomes a gap, and the program goes on.
  template <class Action>
  void guarded(PyObject* op, Action action) {
    try {
      raising(action);
    } catch (const Raised&) {
      call_method(owner_, "failed"_s, op, catch_exception());
    }
  }

  // Null for a higher-order op, which has none.
  Schema* schema_of(PyObject* op) {
    if (const auto known = schemas_.find(op); known != schemas_.end()) return &known->second;
    const Ref schema = call_method(owner_, "schema_of"_s, op);
    return schema == Py_None ? nullptr : &schemas_.emplace(op, Schema(schema)).first->second;
  }

  Ref forward_site(const Schema& schema) {
    Ref site = call(here_, schema.name);
    const std::uint64_t node = low_bits(call(sequence_number_)) - 1;
    if (forward_sites_.try_emplace(node, site).second) nodes_.push_back(node);
    if (nodes_.size() > kMostNodes) {
      forward_sites_.erase(nodes_.front());
      nodes_.pop_front();
    }
    return site;
  }

  // A backward op is placed at its forward op.
  Ref backward_site(Schema& schema, PyObject* node) {
    // Nodes that accumulate gradients have the largest possible number. The loop's bound then wraps around, and the
    // loop is skipped.
    const std::uint64_t number = low_bits(call_method(node, "_sequence_nr"_s));
    for (std::uint64_t candidate = number; candidate < number + kViewNodes; ++candidate) {
      const auto found = forward_sites_.find(candidate);
      if (found == forward_sites_.end()) continue;
      const Ref forward = found->second;
      if (const auto known = schema.backward_sites.find(forward); known != schema.backward_sites.end()) {
        return known->second;
      }
      Ref site = call_method(owner_, "backward_site"_s, schema.name, forward);
      schema.backward_sites.emplace(forward, site);
      return site;
    }
    return call(here_, schema.name);
  }

  // `numbers` is a list. It and `options` may be null.
  void flatten(PyObject* argument, std::vector<Ref>& tensors, PyObject* numbers, std::string* options) const {
    const auto add_option = [&](const std::string& word) {
      if (options != nullptr) *options += options->empty() ? word : ", " + word;
    };
    if (PyFloat_CheckExact(argument) || PyLong_CheckExact(argument)) {
      const bool nan = PyFloat_CheckExact(argument) && std::isnan(PyFloat_AsDouble(argument));  // hashes by its address
      if (numbers != nullptr) checked(PyList_Append(numbers, nan ? integer(0).get() : argument));
    } else if (PyList_CheckExact(argument) || PyTuple_CheckExact(argument)) {
      for_each(argument, [&](PyObject* item) { flatten(item, tensors, numbers, options); });
    } else if (reader_.is_tensor(argument)) {
      tensors.push_back(Ref::share(argument));
    } else if (argument == Py_True || argument == Py_False) {
      add_option(argument == Py_True ? "True" : "False");
    } else if (PyUnicode_CheckExact(argument)) {
      add_option(as_text(argument));
    } else if (reinterpret_cast<PyObject*>(Py_TYPE(argument)) == dtype_class_) {
      add_option(as_text(Ref::own(PyObject_Str(argument))));
    }
  }

  std::optional<Call> before(Schema& schema, PyObject* args, PyObject* kwargs) {
    const Ref node = call(current_node_);
    const bool forward = node == Py_None;
    Call begun{.site = forward ? forward_site(schema) : backward_site(schema, node), .marks = integer(forward ? 0 : 1)};
    if (!truth(attribute(begun.site, "in_program"_s))) {
      computed_.clear();
      return std::nullopt;
    }

    std::vector<Ref> operands;
    const Ref numbers = Ref::own(PyList_New(0));
    for (Py_ssize_t at = schema.first_read; at < PyTuple_Size(args); ++at) {
      if (at < 64 && (schema.unread >> at & 1) != 0) continue;
      flatten(PyTuple_GetItem(args, at), operands, numbers, &begun.options);
    }
    PyObject* name = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; kwargs != nullptr && PyDict_Next(kwargs, &at, &name, &value) != 0;) {
      if (checked(PySet_Contains(schema.outs, name)) == 0) flatten(value, operands, numbers, &begun.options);
    }
    begun.host_inputs = checked(PyObject_Hash(Ref::own(PyList_AsTuple(numbers))));

    begun.inputs.reserve(operands.size());
    for (const Ref& tensor : operands) {
      std::optional<KnownTensor> known = computed_.empty() ? std::nullopt : remembered(data_address(tensor), tensor);
      if (!known) known = read(tensor);
      begun.inputs.push_back(known->digest);
      if (forward) begun.marks = joined(begun.marks, known->marks);
    }
    if (forward) follow_marks(schema, operands, begun);
    return begun;
  }

  void follow_marks(const Schema& schema, const std::vector<Ref>& operands, Call& begun) {
    if (from_model(begun.marks) && !truth(call(gradients_enabled_)) &&
        share_a_mark(begun.marks, Ref::own(PyNumber_Invert(attribute(lineage_, "evaluated"_s))))) {
      call_method(lineage_, "reached_evaluation"_s, begun.marks);
    }
    if (schema.elementwise && operands.size() >= 2 && may_broadcast(operands, begun.marks)) {
      const Ref list = Ref::own(PyList_New(0));
      for (const Ref& operand : operands) checked(PyList_Append(list, operand));
      const Ref broadcasts = attribute(owner_, "broadcasts"_s);
      begun.marks = joined(begun.marks, call_method(broadcasts, "examine"_s, begun.site, list, begun.marks));
    }
  }

  // False for the commonest case: two operands with the same strides, and no broadcast behind either.
  bool may_broadcast(const std::vector<Ref>& operands, PyObject* marks) const {
    if (operands.size() > 2 || share_a_mark(marks, attribute(lineage_, "broadcast_marks"_s))) return true;
    const auto has_strides = [](PyObject* tensor) {
      return !truth(attribute(tensor, "is_nested"_s)) && data_address(tensor) != 0;
    };
    if (!has_strides(operands[0]) || !has_strides(operands[1])) return true;
    return checked(PyObject_RichCompareBool(call_method(operands[0], "stride"_s), call_method(operands[1], "stride"_s),
                                            Py_NE)) != 0;
  }

  std::optional<KnownTensor> remembered(std::uintptr_t storage, PyObject* tensor) const {
    const auto found = computed_.find(storage);
    if (found == computed_.end()) return std::nullopt;
    KnownTensor known = found->second;
    return known.size == byte_count(tensor) ? std::optional(std::move(known)) : std::nullopt;
  }

  Ref marks_of(PyObject* storage) const {
    Ref marks = find_item(marks_, storage);
    return marks != nullptr ? marks : integer(0);
  }

  trace::Digest digest_elsewhere(PyObject* tensor, std::int64_t size = -1) const {
    return low_bits(call_method(owner_, "digest_elsewhere"_s, tensor, signed_integer(size)));
  }

  trace::Digest digest_of(PyObject* tensor, const Block& block) const {
    return block.readable && block.size >= 0 ? digest_at(block.start, block.size)
                                             : digest_elsewhere(tensor, block.size);
  }

  KnownTensor read(PyObject* tensor) {
    const std::optional<Block> block = reader_.block(tensor);
    if (!block) return {0, digest_elsewhere(tensor), integer(0)};
    const Ref storage = integer(block->storage);
    KnownTensor known{.size = block->size};
    if ((block->size >= 0 ? block->size : byte_count(tensor)) < kLargeBytes) {
      known.digest = digest_of(tensor, *block);
    } else {
      known.digest = low_bits(call_method(owner_, "digest_large"_s, tensor, as_tuple(*block)));
    }
    if (const Ref buffer = find_item(buffers_, storage)) {
      call_method(owner_, "read_buffer"_s, buffer, tensor, integer(known.digest));
    }
    known.marks = marks_of(storage);
    if (reader_.is_parameter(tensor) || truth(attribute(tensor, "requires_grad"_s))) {
      known.marks = joined(known.marks, integer(1));
    }
    if (from_model(known.marks) && block->start == block->storage) computed_[block->storage] = known;
    return known;
  }

  void after(const Schema& schema, PyObject* args, PyObject* kwargs, PyObject* result, Call& begun) {
    std::vector<Ref> outputs;
    if (reader_.is_tensor(result) && !schema.first_result_only) {
      outputs.push_back(Ref::share(result));
    } else {
      flatten(call_method(schema.object, "results"_s, args, kwargs != nullptr ? kwargs : Py_None, result), outputs,
              nullptr, nullptr);
    }
    if (schema.may_not_block && !outputs.empty() && begun.options.find("True") != std::string::npos) {
      call_method(owner_, "await_copy"_s, args, outputs.front());
    }
    if (const Ref drawn = attribute(drawn_, "latest"_s); drawn != Py_None) {
      set_attribute(drawn_, "latest"_s, Py_None);
      begun.marks = joined(begun.marks, Ref::own(PySequence_GetItem(drawn, 0)));
      begun.host_inputs += low_bits(Ref::own(PySequence_GetItem(drawn, 1)));
    }
    for (const Ref& tensor : outputs) {
      trace::Op op{.inputs = begun.inputs,
                   .device = "cpu",
                   .host_inputs = begun.host_inputs,
                   .kind = schema.kind,
                   .options = begun.options};
      const std::optional<Block> block = reader_.block(tensor);
      if (block) {
        op.output = {note_result(schema, tensor, *block, begun), as_text(reader_.dtype_name(tensor)), shape_of(tensor)};
      } else {
        op.output = read_value(call_method(owner_, "value_elsewhere"_s, tensor));
      }
      if (block ? !block->on_cpu : !truth(attribute(tensor, "is_cpu"_s))) {
        op.device = as_text(Ref::own(PyObject_Str(attribute(tensor, "device"_s))));
      }
      op.identity = low_bits(call_method(recorder_, "identity"_s, begun.site));
      const Ref writer_object = attribute(attribute(recorder_, "trace"_s), "writer"_s);
      EventWriter& writer = Class<EventWriter>::of(writer_object);
      op.site = writer.site_id(begun.site);
      writer.write(std::move(op));
    }
    if (schema.first_result_only) computed_.clear();
  }

  // Gives the digest of a result, and remembers it and its marks.
  trace::Digest note_result(const Schema& schema, PyObject* tensor, const Block& block, Call& begun) {
    const bool allocates = schema.kind == trace::OpKind::allocation;
    if (allocates && fills_memory_) call_method(owner_, "fill"_s, tensor);
    const bool by_library =
        allocates && truth(attribute(Ref::own(PySequence_GetItem(attribute(begun.site, "frames"_s), 0)), "library"_s));
    trace::Digest digest = 0;
    // Large scratch memory of a library is not digested: it is nearly always overwritten at once, and slow to read
    // since it is in no cache.
    if (!by_library || block.size <= kScratchBytes) {
      digest = digest_of(tensor, block);
    }

    const Ref storage = integer(block.storage);
    if (schema.writes) {
      if (find_item(large_, storage) != nullptr) checked(PyDict_DelItem(large_, storage));
      begun.marks = joined(begun.marks, marks_of(storage));
    }
    checked(PyDict_SetItem(marks_, storage, begun.marks));
    if ((allocates && !by_library) || find_item(buffers_, storage) != nullptr) {
      call_method(owner_, "follow_buffer"_s, schema.object, begun.site, as_tuple(block), integer(digest));
    }
    if (from_model(begun.marks) && block.start == block.storage) {
      computed_[block.storage] = {block.size, digest, begun.marks};
    } else {
      computed_.erase(block.storage);
    }
    return digest;
  }

  Ref owner_, reader_object_;
  const TensorReader& reader_;
  Ref recorder_, context_, here_, lineage_, marks_, drawn_, buffers_, large_;
  Ref current_node_, sequence_number_, gradients_enabled_, dtype_class_;
  bool fills_memory_;
  std::unordered_map<PyObject*, Schema> schemas_;         // by op, which its schema keeps alive
  std::unordered_map<std::uint64_t, Ref> forward_sites_;  // by the sequence number of the autograd node
  std::deque<std::uint64_t> nodes_;                       // those numbers, oldest first
  // Caches digests by storage, for one step, so that inputs are not digested again. It holds only what comes from the
  // model, since data may be changed through NumPy, where no op shows it.
  std::unordered_map<std::uintptr_t, KnownTensor> computed_;
};

}  // namespace

void add_op_dispatcher(PyObject* module) {
  using Dispatcher = Class<OpDispatcher>;
  Dispatcher::add(
      module, "samebits.OpDispatcher",
      {Dispatcher::method<&OpDispatcher::dispatch>("dispatch"), Dispatcher::method<&OpDispatcher::digest>("digest"),
       Dispatcher::method<&OpDispatcher::forget>("forget")});
}

}  // namespace samebits::python
