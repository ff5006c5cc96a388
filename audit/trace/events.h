// The events of a trace: everything that the rules may know about a run.
//
// Each struct lists its fields once, in `fields`, for the binary codec and for JSON alike. The order of the fields and
// of the alternatives in `Event` is the stored format: append, never reorder. Events belong to the latest `Step`.
//
// The producer is what wrote the trace: the engine for a scenario (a Lua script), or the recorder for a program
// (Python). A draw is one call of a random sampler. The host language is Lua or Python, as opposed to tensor ops.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace samebits::trace {

constexpr std::uint32_t kFormatVersion = 1;
// Counts the rounds of appended fields. The reader fills in those that a trace of an earlier revision lacks.
constexpr std::uint32_t kRevision = 1;
constexpr std::int64_t kSetupStep = -1;

using Digest = std::uint64_t;  // XXH3 of a value's bytes; 0 when it was not observed
using SiteId = std::uint32_t;  // local to one trace; 0 is no site
// Names one execution within a step. Runs that do the same thing give it the same identity, in any mode.
using Identity = std::uint64_t;
using Shape = std::vector<std::int64_t>;
using Settings = std::map<std::string, std::string>;

// Defines `kName` and `fields(self, visit)`, which calls visit("field", self.field) for each field in order.
#define SAMEBITS_RECORD(record_name, ...)                \
  static constexpr std::string_view kName = record_name; \
  template <class Self, class Visit>                     \
  static void fields(Self& self, Visit&& visit) {        \
    __VA_ARGS__;                                         \
  }
#define SAMEBITS_FIELD(field) visit(#field, self.field)

struct Value {
  Digest digest = 0;
  std::string dtype;
  Shape shape;
  SAMEBITS_RECORD("value", SAMEBITS_FIELD(digest), SAMEBITS_FIELD(dtype), SAMEBITS_FIELD(shape))
};

// The first event of every trace. A run has one trace per process.
struct Header {
  std::string producer;  // "scenario" or "python"
  std::string version;
  std::string target;
  Settings settings;  // mode, device, threads, numerics, seed, seeding, hash-seed, library versions...
  std::int64_t rank = -1;
  std::int64_t worker = -1;    // among a loader's workers
  std::string process;         // aligns processes across runs, and is unique within one; empty for the main process
  std::uint32_t revision = 0;  // the writer sets it
  bool pooled = false;         // a pool's worker: which tasks it gets depends on scheduling
  SAMEBITS_RECORD("header", SAMEBITS_FIELD(producer), SAMEBITS_FIELD(version), SAMEBITS_FIELD(target),
                  SAMEBITS_FIELD(settings), SAMEBITS_FIELD(rank), SAMEBITS_FIELD(worker), SAMEBITS_FIELD(process),
                  SAMEBITS_FIELD(revision), SAMEBITS_FIELD(pooled))
};

struct Frame {
  std::string file;
  std::uint32_t line = 0;
  std::string function;
  bool library = false;    // not the user's own code
  bool driver = false;     // a library that calls the framework on the user's behalf, such as a trainer class
  std::uint32_t cell = 0;  // in a notebook: counts all its cells from 1, and `line` is within it
  SAMEBITS_RECORD("frame", SAMEBITS_FIELD(file), SAMEBITS_FIELD(line), SAMEBITS_FIELD(function),
                  SAMEBITS_FIELD(library), SAMEBITS_FIELD(driver), SAMEBITS_FIELD(cell))
};

enum class SiteRole : std::uint8_t {
  general,
  split,          // splits a key
  lanes,          // maps a function over the lanes of an array
  dataset_map,    // maps a function over a dataset, one element at a time
  parallel_map,   // or several at a time
  parallel_loop,  // a loop whose iterations may overlap
  listing,        // lists a folder
  entry_listing,  // lists it as entry objects, which need a key to be sorted
  tree_listing,   // lists it, and then the subfolders that the program kept in the list, as os.walk does
  completion,     // gives futures as they finish
  exit,           // a placeholder site for the end of the program
  append,         // opens a file to add to it
  unseen_writer,  // a placeholder site for native code, or a program in another language, that wrote a file
  shards,         // runs a function on each shard of an array
  notebook_copy,  // Jupyter writes an executed notebook, whose outputs the kernel's trace already has
};

constexpr bool lists_folder(SiteRole role) {
  return role == SiteRole::listing || role == SiteRole::entry_listing || role == SiteRole::tree_listing;
}

// A place in the program, declared before its first use. A scenario's call paths end at the enclosing graph function.
struct Site {
  SiteId id = 0;
  std::string op;
  std::vector<Frame> frames;  // innermost first
  bool backward = false;      // `op` is part of the gradient of `forward_op`, which ran at `frames`
  std::string forward_op;
  SiteRole role = SiteRole::general;
  std::string library;  // the native library whose function `op` is
  SAMEBITS_RECORD("site", SAMEBITS_FIELD(id), SAMEBITS_FIELD(op), SAMEBITS_FIELD(frames), SAMEBITS_FIELD(backward),
                  SAMEBITS_FIELD(forward_op), SAMEBITS_FIELD(role), SAMEBITS_FIELD(library))
};

struct Step {
  std::int64_t step = 0;
  SAMEBITS_RECORD("step", SAMEBITS_FIELD(step))
};

enum class SeedSource : std::uint8_t { given, entropy, time, derived };

enum class GeneratorKind : std::uint8_t {
  object,  // a stateful object that the program or a library holds
  global,  // a library's default generator
  key,     // holds no state: a draw is a function of the key
  kernel,  // belongs to one op, and starts again when the global seed is set
};

// A generator was created or seeded. Comes before the generator's draws.
struct Seed {
  SiteId site = 0;
  std::uint64_t generator = 0;  // the object or kernel that holds the state
  std::string family;           // the algorithm and its library; addresses compare only within a family
  std::string seed;             // as the user would write it: "42", "(0, 2147483647)"
  SeedSource source = SeedSource::given;
  std::string variant;  // which copy of a traced function owns the kernel: "plain", "taped", "higher-order"
  std::string owner;    // a name for messages: "stream 'dropout'", "key", "graph kernel", "eager kernel"
  std::uint32_t thread = 0;
  GeneratorKind kind = GeneratorKind::object;
  std::string library;            // the package that made or seeded it, unless the user's own code did
  bool copied = false;            // its state was copied from another generator, or restored
  bool pinned = false;            // the entropy or the time behind it is the same in every run that does not vary those
  std::uint64_t sweep_point = 0;  // only in traces of revision 0: streams compare within one point
  bool legacy = false;  // an instance of its library's older class, such as RandomState, which has other methods
  SAMEBITS_RECORD("seed", SAMEBITS_FIELD(site), SAMEBITS_FIELD(generator), SAMEBITS_FIELD(family), SAMEBITS_FIELD(seed),
                  SAMEBITS_FIELD(source), SAMEBITS_FIELD(variant), SAMEBITS_FIELD(owner), SAMEBITS_FIELD(thread),
                  SAMEBITS_FIELD(kind), SAMEBITS_FIELD(library), SAMEBITS_FIELD(copied), SAMEBITS_FIELD(pinned),
                  SAMEBITS_FIELD(sweep_point), SAMEBITS_FIELD(legacy))
};

// Counter-based generators give their key and the blocks read. Sequential ones give a digest of the state before the
// draw as `stream`, and the range [0, 1). An empty range means that the address is unknown or nothing was read.
struct Address {
  std::uint64_t stream = 0;
  std::uint64_t stream_high = 0;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  bool sequential = false;
  SAMEBITS_RECORD("address", SAMEBITS_FIELD(stream), SAMEBITS_FIELD(stream_high), SAMEBITS_FIELD(begin),
                  SAMEBITS_FIELD(end), SAMEBITS_FIELD(sequential))
};

// What a draw is for, where the producer can tell. `order` is a shuffle, `seeding` a seed for another generator, and
// `synthesis` a sample of a dataset that stores none and makes each from its index.
enum class Purpose : std::uint8_t { general, initialization, order, seeding, synthesis };

// Why a draw reads a part of the stream again, where the producer saw the reason.
enum class Redraw : std::uint8_t {
  none,
  backward,   // a backward pass computes its forward pass again
  rewound,    // the program put a saved state back within the step, and the same line drew again
  same_call,  // a transformation runs the code again within one call: for a second gradient, a branch or a lane
  untrained,  // a dataset made the element for no training step
};

struct Draw {
  SiteId site = 0;  // its `op` is the distribution
  Identity identity = 0;
  std::uint64_t generator = 0;
  Address address;
  Value value;
  double collision_bits = 0;    // minus log2 of the chance that two independent such draws are equal
  std::vector<double> preview;  // the first few values
  SiteId caller = 0;            // the call of the enclosing graph function
  bool host = false;            // drawn by the host language, outside any graph
  bool frozen = false;          // drawn while tracing; recorded again at each execution of the graph
  bool evaluation = false;
  bool recomputation = false;  // `redraw` is not none; for readers that lack that field
  std::uint32_t thread = 0;
  Purpose purpose = Purpose::general;
  Redraw redraw = Redraw::none;
  std::uint64_t handle = 0;   // identifies the draw to a replay that perturbs it; 0 if it cannot be perturbed
  bool no_gradients = false;  // the framework's gradients were turned off
  SAMEBITS_RECORD("draw", SAMEBITS_FIELD(site), SAMEBITS_FIELD(identity), SAMEBITS_FIELD(generator),
                  SAMEBITS_FIELD(address), SAMEBITS_FIELD(value), SAMEBITS_FIELD(collision_bits),
                  SAMEBITS_FIELD(preview), SAMEBITS_FIELD(caller), SAMEBITS_FIELD(host), SAMEBITS_FIELD(frozen),
                  SAMEBITS_FIELD(evaluation), SAMEBITS_FIELD(recomputation), SAMEBITS_FIELD(thread),
                  SAMEBITS_FIELD(purpose), SAMEBITS_FIELD(redraw), SAMEBITS_FIELD(handle), SAMEBITS_FIELD(no_gradients))
};

enum class OpKind : std::uint8_t {
  kernel,
  allocation,  // memory that nothing has written yet
  host_data,   // a value of the host language became a tensor
  statement,   // a line of the user's code gave a variable this value
  arrival,     // items in the order that a file system or a pool chose
  estimator,   // a library call that is observed only at its boundary
  compiled,    // the boundary of a compiled function
  collective,
};

// One result of an op. A fused kernel gives one event per result, whose inputs are the values that entered the kernel
// on the way to it. Merged ops each give their own event, and removed ops none.
struct Op {
  SiteId site = 0;
  Identity identity = 0;
  std::vector<Digest> inputs;
  Value output;
  std::string device;
  bool accumulates = false;        // adds many floats
  std::vector<Identity> replaces;  // ops fused into this one, whose results never existed
  Digest host_inputs = 0;          // covers the attributes and constants that came from the host language
  OpKind kind = OpKind::kernel;
  Digest elements = 0;  // for a collection, a digest of its items that ignores their order; otherwise 0
  std::string options;  // its string, boolean and dtype arguments, which `host_inputs` leaves out
  SAMEBITS_RECORD("op", SAMEBITS_FIELD(site), SAMEBITS_FIELD(identity), SAMEBITS_FIELD(inputs), SAMEBITS_FIELD(output),
                  SAMEBITS_FIELD(device), SAMEBITS_FIELD(accumulates), SAMEBITS_FIELD(replaces),
                  SAMEBITS_FIELD(host_inputs), SAMEBITS_FIELD(kind), SAMEBITS_FIELD(elements), SAMEBITS_FIELD(options))
};

// Whether the program told a loader's sampler or dataset of the new epoch, as `set_epoch` does.
enum class EpochChange : std::uint8_t {
  unknown,
  sampler_not_told,  // it has `set_epoch`, and is as it was in the last epoch
  dataset_not_told,
  told,               // the sampler or the dataset has changed since the last epoch
  missed_by_workers,  // the dataset has, but the workers persist and keep their copies of it
};

// What a data loader yielded.
struct Batch {
  SiteId site = 0;    // where it was consumed
  SiteId source = 0;  // where the loader was made
  std::uint64_t loader = 0;
  std::int64_t epoch = 0;
  std::int64_t index = 0;
  std::int64_t worker = -1;
  Digest digest = 0;
  std::vector<Digest> rows;
  bool shuffled = false;  // the loader was asked for a random order
  bool evaluation = false;
  bool replayed = false;  // served from the copy of an earlier epoch that an endless iterator keeps
  EpochChange epoch_change = EpochChange::unknown;
  SAMEBITS_RECORD("batch", SAMEBITS_FIELD(site), SAMEBITS_FIELD(source), SAMEBITS_FIELD(loader), SAMEBITS_FIELD(epoch),
                  SAMEBITS_FIELD(index), SAMEBITS_FIELD(worker), SAMEBITS_FIELD(digest), SAMEBITS_FIELD(rows),
                  SAMEBITS_FIELD(shuffled), SAMEBITS_FIELD(evaluation), SAMEBITS_FIELD(replayed),
                  SAMEBITS_FIELD(epoch_change))
};

enum class ResultKind : std::uint8_t {
  variable,  // a parameter, or other state that training updates
  output,    // a fitted model, a prediction, or what a compiled function gave
  buffer,    // a model's state beside its parameters, as the program left it
  printed,   // a line on either stream, or of a text file
  saved,     // what a program stored: by value where the recorder knows the format, and otherwise the file's bytes
};

// A variable's declaration, a value written to it, or another result. A declaration without a first value has digest 0.
struct Write {
  SiteId site = 0;
  Identity identity = 0;
  std::string variable;
  Value value;
  bool declaration = false;
  bool incidental = false;  // left out of the run's digest if the run has variables
  ResultKind kind = ResultKind::variable;
  std::string label;            // the user's name for it, where that differs from `variable`
  std::uint32_t optimizer = 0;  // the optimizer that updated it, counted from 1
  std::string text;             // a printed line's text; for saved data, a digest of each part that ignores its names
  std::vector<double> exact;    // the unrounded values of the line's numbers, where they are known
  bool by_library = false;      // a library printed it, or native code wrote the file
  SAMEBITS_RECORD("write", SAMEBITS_FIELD(site), SAMEBITS_FIELD(identity), SAMEBITS_FIELD(variable),
                  SAMEBITS_FIELD(value), SAMEBITS_FIELD(declaration), SAMEBITS_FIELD(incidental), SAMEBITS_FIELD(kind),
                  SAMEBITS_FIELD(label), SAMEBITS_FIELD(optimizer), SAMEBITS_FIELD(text), SAMEBITS_FIELD(exact),
                  SAMEBITS_FIELD(by_library))
};

// One arm of a conditional. Arms with one `predicate` test the same value.
struct Arm {
  SiteId site = 0;
  std::uint64_t predicate = 0;
  bool when = false;
  SAMEBITS_RECORD("arm", SAMEBITS_FIELD(site), SAMEBITS_FIELD(predicate), SAMEBITS_FIELD(when))
};

// A use of a variable that holds no value yet. A traced access is one that a graph would make under `arms`; they are
// listed in program order when the graph is traced. Any other access is a read that really happened.
struct Access {
  SiteId site = 0;
  std::string variable;
  bool write = false;
  std::uint64_t graph = 0;  // 0 unless traced
  std::vector<Arm> arms;    // outermost first
  SAMEBITS_RECORD("access", SAMEBITS_FIELD(site), SAMEBITS_FIELD(variable), SAMEBITS_FIELD(write),
                  SAMEBITS_FIELD(graph), SAMEBITS_FIELD(arms))
};

// A scalar predicate steered the run. The ranges are what its two sides could be, had each op whose rounding
// IEEE 754 leaves open been one ULP off.
struct Branch {
  SiteId site = 0;  // the cond, where, while_loop or item
  Identity identity = 0;
  bool taken = false;
  SiteId comparison = 0;  // 0 when the predicate is no comparison of floats
  double left = 0;
  double left_low = 0;
  double left_high = 0;
  double right = 0;
  double right_low = 0;
  double right_high = 0;
  bool could_flip = false;  // the predicate takes both values within those ranges
  SiteId sensitive_op = 0;  // the op whose rounding moves the sides most
  std::string dtype;
  SAMEBITS_RECORD("branch", SAMEBITS_FIELD(site), SAMEBITS_FIELD(identity), SAMEBITS_FIELD(taken),
                  SAMEBITS_FIELD(comparison), SAMEBITS_FIELD(left), SAMEBITS_FIELD(left_low), SAMEBITS_FIELD(left_high),
                  SAMEBITS_FIELD(right), SAMEBITS_FIELD(right_low), SAMEBITS_FIELD(right_high),
                  SAMEBITS_FIELD(could_flip), SAMEBITS_FIELD(sensitive_op), SAMEBITS_FIELD(dtype))
};

struct Metric {
  SiteId site = 0;
  std::string name;
  Value value;
  std::vector<double> values;
  std::vector<std::int64_t> integers;  // for int64, whose values a double cannot all hold
  SAMEBITS_RECORD("metric", SAMEBITS_FIELD(site), SAMEBITS_FIELD(name), SAMEBITS_FIELD(value), SAMEBITS_FIELD(values),
                  SAMEBITS_FIELD(integers))
};

enum class Accuracy : std::uint8_t { rounding, wrong, unclassified };

// An op was checked on the very inputs it was given. Follows its Op event, if it has one.
struct Probe {
  SiteId site = 0;
  Identity identity = 0;
  std::string device;
  std::vector<Value> inputs;
  Value output;
  bool accumulates = false;
  bool custom_kernel = false;
  // The comparison with a higher-precision result, at the worst element.
  Accuracy accuracy = Accuracy::rounding;
  std::int64_t wrong_count = 0;
  std::int64_t index = -1;
  double value = 0;
  double expected = 0;
  double bound = 0;
  double ulps = 0;
  // The comparison with the op's own repeats, for unordered kernels only. A witness is a repeat that gave other bits.
  bool unordered = false;
  std::uint32_t repeats = 0;
  Digest witness = 0;
  std::int64_t witness_count = 0;  // elements that differ
  std::int64_t witness_index = -1;
  double witness_first = 0;
  double witness_second = 0;
  double witness_ulps = 0;
  // Only for probes that the runner asked for: the result's leading elements, to measure two runs' distance.
  std::vector<double> sample;
  SAMEBITS_RECORD("probe", SAMEBITS_FIELD(site), SAMEBITS_FIELD(identity), SAMEBITS_FIELD(device),
                  SAMEBITS_FIELD(inputs), SAMEBITS_FIELD(output), SAMEBITS_FIELD(accumulates),
                  SAMEBITS_FIELD(custom_kernel), SAMEBITS_FIELD(accuracy), SAMEBITS_FIELD(wrong_count),
                  SAMEBITS_FIELD(index), SAMEBITS_FIELD(value), SAMEBITS_FIELD(expected), SAMEBITS_FIELD(bound),
                  SAMEBITS_FIELD(ulps), SAMEBITS_FIELD(unordered), SAMEBITS_FIELD(repeats), SAMEBITS_FIELD(witness),
                  SAMEBITS_FIELD(witness_count), SAMEBITS_FIELD(witness_index), SAMEBITS_FIELD(witness_first),
                  SAMEBITS_FIELD(witness_second), SAMEBITS_FIELD(witness_ulps), SAMEBITS_FIELD(sample))
};

// An op had no kernel on the device that it was placed on.
struct Placement {
  SiteId site = 0;
  std::string dtype;
  std::string device;
  std::string fallback;  // where it ran instead; empty under strict placement, where the run then fails
  std::string variable;  // the pinned variable that placed it, if one did
  SiteId pinned_at = 0;  // that variable's declaration, or the device scope
  SAMEBITS_RECORD("placement", SAMEBITS_FIELD(site), SAMEBITS_FIELD(dtype), SAMEBITS_FIELD(device),
                  SAMEBITS_FIELD(fallback), SAMEBITS_FIELD(variable), SAMEBITS_FIELD(pinned_at))
};

struct BroadcastOperand {
  Shape shape;                   // -1 is a size that a graph leaves open
  std::int64_t batch_axis = -1;  // in its own shape; -1 when it has none
  bool trainable = false;        // depends on the variables being trained
  bool batch_reduced = false;    // had a batch axis, which a reduction removed
  bool per_step = false;         // comes with each step's data, and is no constant from the set-up
  bool axis_inserted = false;    // the user's code gave it a new axis of size 1
  SAMEBITS_RECORD("broadcast_operand", SAMEBITS_FIELD(shape), SAMEBITS_FIELD(batch_axis), SAMEBITS_FIELD(trainable),
                  SAMEBITS_FIELD(batch_reduced), SAMEBITS_FIELD(per_step), SAMEBITS_FIELD(axis_inserted))
};

// An elementwise op on the way to a loss had operands of different shapes.
struct Broadcast {
  SiteId site = 0;
  std::vector<BroadcastOperand> operands;
  Shape result;
  bool rejoins_batch = false;  // the result later meets a trainable value that still has its batch axis
  SiteId loss = 0;
  bool same_source = false;  // the operands are views of one tensor
  bool refused = false;      // the framework rejected these shapes, and that ended the run
  SAMEBITS_RECORD("broadcast", SAMEBITS_FIELD(site), SAMEBITS_FIELD(operands), SAMEBITS_FIELD(result),
                  SAMEBITS_FIELD(rejoins_batch), SAMEBITS_FIELD(loss), SAMEBITS_FIELD(same_source),
                  SAMEBITS_FIELD(refused))
};

enum class StateKind : std::uint8_t {
  other,
  weights,
  optimizer,
  rate,
  schedule,
  buffers,
  transient_buffers,  // those that the framework leaves out of a model's saved state
  copy,               // tensors in the shapes of the weights that no optimizer updates, such as a moving average
  generator,
};

// One piece of a program's state at a checkpoint.
struct StatePart {
  std::string name;
  StateKind kind = StateKind::other;
  std::uint64_t key = 0;  // matches it with the same state in another job, even if another variable holds it there
  Digest digest = 0;
  Digest elements = 0;    // a digest of an optimizer's slots that ignores which parameter owns each; 0 if it has none
  bool stored = false;    // at a save: the file has this value
  bool snapshot = false;  // a copy that equals the weights of some step
  SiteId made_at = 0;
  // Source code for a suggested repair: the part's subscript in the saved object, an expression for its value, and a
  // statement that restores it, in which `{}` stands for the saved value.
  std::string entry;
  std::string getter;
  std::string setter;
  SAMEBITS_RECORD("state_part", SAMEBITS_FIELD(name), SAMEBITS_FIELD(kind), SAMEBITS_FIELD(key), SAMEBITS_FIELD(digest),
                  SAMEBITS_FIELD(elements), SAMEBITS_FIELD(stored), SAMEBITS_FIELD(snapshot), SAMEBITS_FIELD(made_at),
                  SAMEBITS_FIELD(entry), SAMEBITS_FIELD(getter), SAMEBITS_FIELD(setter))
};

// What became of the weights in a file that was loaded.
enum class Uptake : std::uint8_t {
  unknown,
  taken,    // some model got them
  ignored,  // the model in training was given the file, and took none of them
  unused,   // no model was given them
};

// The library that wrote a program's checkpoint.
enum class Saver : std::uint8_t { pytorch, tensorflow, keras, orbax };

// A checkpoint was written or restored. `state` has a digest of everything that the producer knows to be state,
// stored or not: after a save, at the end of that step; after a restore, at the start of the next step.
struct Checkpoint {
  SiteId site = 0;
  bool restored = false;
  std::int64_t step = 0;  // the last step that it covers
  std::vector<std::string> stored;
  std::map<std::string, Digest> state;
  Digest weights = 0;            // of a program's parameters in training; 0 in a scenario
  std::vector<StatePart> parts;  // a program's `state`, described
  std::string holder;            // the variable that holds what was loaded
  Uptake uptake = Uptake::unknown;
  Saver saver = Saver::pytorch;
  SAMEBITS_RECORD("checkpoint", SAMEBITS_FIELD(site), SAMEBITS_FIELD(restored), SAMEBITS_FIELD(step),
                  SAMEBITS_FIELD(stored), SAMEBITS_FIELD(state), SAMEBITS_FIELD(weights), SAMEBITS_FIELD(parts),
                  SAMEBITS_FIELD(holder), SAMEBITS_FIELD(uptake), SAMEBITS_FIELD(saver))
};

enum class GapKind : std::uint8_t {
  general,
  compiled,   // the inside of compiled code
  serious,    // so much is unseen that the audit is incomplete
  uncovered,  // arithmetic outside reproducible numerics, which voids their promise for this run
};

// Something that the producer could not observe.
struct Gap {
  std::string what;
  std::string why;
  GapKind kind = GapKind::general;
  SAMEBITS_RECORD("gap", SAMEBITS_FIELD(what), SAMEBITS_FIELD(why), SAMEBITS_FIELD(kind))
};

enum class Outcome : std::uint8_t { completed, stopped, script_error, device_error };

// The last event. A trace without one was cut short.
struct End {
  Outcome outcome = Outcome::completed;
  std::string digest;
  std::string message;
  std::string file;
  std::uint32_t line = 0;
  bool out_of_time = false;  // its time ran out, so it was stopped at an arbitrary point, not between two steps
  std::uint32_t cell = 0;
  SAMEBITS_RECORD("end", SAMEBITS_FIELD(outcome), SAMEBITS_FIELD(digest), SAMEBITS_FIELD(message), SAMEBITS_FIELD(file),
                  SAMEBITS_FIELD(line), SAMEBITS_FIELD(out_of_time), SAMEBITS_FIELD(cell))
};

// Where the values drawn at `site` went: into a loss that was differentiated, or into a model run without gradients.
struct Influence {
  SiteId site = 0;
  bool loss = false;
  SAMEBITS_RECORD("influence", SAMEBITS_FIELD(site), SAMEBITS_FIELD(loss))
};

// This step is the first of a fresh model, as in a sweep or a cross-validation.
struct Trial {
  SiteId site = 0;
  SAMEBITS_RECORD("trial", SAMEBITS_FIELD(site))
};

// The first time that a process read a file or wrote it, and each time that it read one after writing it.
struct File {
  SiteId site = 0;
  std::string path;  // absolute
  bool written = false;
  SAMEBITS_RECORD("file", SAMEBITS_FIELD(site), SAMEBITS_FIELD(path), SAMEBITS_FIELD(written))
};

// The first time that a place read the clock or another gauge, such as the memory in use.
struct ClockRead {
  SiteId site = 0;
  SAMEBITS_RECORD("clock_read", SAMEBITS_FIELD(site))
};

// A few strings that the program holds in the order of a set. Another hash seed may well give the same order.
struct SmallSet {
  std::vector<std::string> items;
  std::string interpreter;
  SAMEBITS_RECORD("small_set", SAMEBITS_FIELD(items), SAMEBITS_FIELD(interpreter))
};

// The program was given a name that is new in each run: a temporary name, a UUID or a process id.
struct Name {
  std::string text;
  SAMEBITS_RECORD("name", SAMEBITS_FIELD(text))
};

// The ops and draws that follow run in this module of the model, named as the user named it. Empty outside any module.
struct Scope {
  std::string module;
  SAMEBITS_RECORD("scope", SAMEBITS_FIELD(module))
};

// A thread or a child process died of an exception, while the program went on.
struct Crash {
  std::string who;
  std::string message;
  std::string file;
  std::uint32_t line = 0;
  std::uint32_t cell = 0;
  SAMEBITS_RECORD("crash", SAMEBITS_FIELD(who), SAMEBITS_FIELD(message), SAMEBITS_FIELD(file), SAMEBITS_FIELD(line),
                  SAMEBITS_FIELD(cell))
};

// Training continued from the latest restore, and its learning rate no longer follows the schedule that was saved.
struct ScheduleBreak {
  StatePart schedule;  // of kind `rate` when the program sets the rate by hand
  double rate = 0;
  double expected = 0;    // what the saved schedule gives here, unless `replayed`
  bool replayed = false;  // the rate is one that the earlier job used at its start
  SAMEBITS_RECORD("schedule_break", SAMEBITS_FIELD(schedule), SAMEBITS_FIELD(rate), SAMEBITS_FIELD(expected),
                  SAMEBITS_FIELD(replayed))
};

// A thread or a process changed memory that others can reach too.
struct SharedWrite {
  SiteId site = 0;
  std::uint64_t memory = 0;  // the same for all its writers in one run
  std::uint64_t writer = 0;  // the same in every run
  std::string label;
  bool process = false;    // the writer is a process
  std::int64_t begin = 0;  // nanoseconds on the machine's monotonic clock
  std::int64_t end = 0;
  // Set when the write itself was not seen, but the memory changed while a worker that holds it was alive.
  Digest before = 0;
  Digest after = 0;
  SiteId started_at = 0;
  SAMEBITS_RECORD("shared_write", SAMEBITS_FIELD(site), SAMEBITS_FIELD(memory), SAMEBITS_FIELD(writer),
                  SAMEBITS_FIELD(label), SAMEBITS_FIELD(process), SAMEBITS_FIELD(begin), SAMEBITS_FIELD(end),
                  SAMEBITS_FIELD(before), SAMEBITS_FIELD(after), SAMEBITS_FIELD(started_at))
};

// An argument that is no tensor, or a view that was taken of a tensor.
struct Argument {
  std::string name;
  std::string text;
  SiteId site = 0;  // where it was set, if that is not at the op
  SAMEBITS_RECORD("argument", SAMEBITS_FIELD(name), SAMEBITS_FIELD(text), SAMEBITS_FIELD(site))
};

// One of the framework's own layers, which the user's code has made and now calls.
struct Layer {
  SiteId made_at = 0;    // 0 if the op runs in no such layer
  std::string settings;  // its class, and the numbers and strings that it holds
  bool nested = false;   // the user's line calls a container of it
  bool training = false;
  SiteId mode_set_at = 0;
  SAMEBITS_RECORD("layer", SAMEBITS_FIELD(made_at), SAMEBITS_FIELD(settings), SAMEBITS_FIELD(nested),
                  SAMEBITS_FIELD(training), SAMEBITS_FIELD(mode_set_at))
};

// Comes before an optimizer's first update, and again whenever a setting has changed.
struct OptimizerSettings {
  SiteId site = 0;  // where the optimizer was made
  std::uint32_t optimizer = 0;
  std::vector<Argument> settings;
  SAMEBITS_RECORD("optimizer_settings", SAMEBITS_FIELD(site), SAMEBITS_FIELD(optimizer), SAMEBITS_FIELD(settings))
};

// The next three events are recorded only for `diff`. See audit/changes/flow_graph.h.

// A tensor as one op read it, before any splice. Beside the program's own values the producer computes "precise" ones,
// in float64. Large values are compressed before the numbers here are computed, so that a mask's huge entries do not
// dominate them.
struct FlowInput {
  Value value;  // without a dtype where the op only overwrites a part of this tensor
  Identity producer = 0;
  std::uint32_t output = 0;
  std::uint64_t view = 0;       // which elements of the producer's result, in which order
  std::vector<Argument> views;  // the calls that led to that view
  std::vector<double> sketch;   // signed sums of the precise values: two sketches are about as far apart as the tensors
  double size = 0;              // the norm of the precise values
  double total = 0;             // their sum
  double error = 0;             // the norm of their difference from the program's own
  bool differentiable = false;
  SiteId detached_at = 0;
  bool spliced = false;  // the op was given the other run's value in its place
  SAMEBITS_RECORD("flow_input", SAMEBITS_FIELD(value), SAMEBITS_FIELD(producer), SAMEBITS_FIELD(output),
                  SAMEBITS_FIELD(view), SAMEBITS_FIELD(views), SAMEBITS_FIELD(sketch), SAMEBITS_FIELD(size),
                  SAMEBITS_FIELD(total), SAMEBITS_FIELD(error), SAMEBITS_FIELD(differentiable),
                  SAMEBITS_FIELD(detached_at), SAMEBITS_FIELD(spliced))
};

enum class FlowRole : std::uint8_t {
  op,
  data,     // came from the host language, a file or another process
  carried,  // was computed before this stretch (the consecutive steps whose data flow is recorded)
  draw,
  collective,
  // The rest compute nothing, and mark a point in training.
  batch,      // its inputs are a batch that a loader yielded
  loss,       // its inputs are the values that a backward pass starts from
  gradient,   // a gradient as a backward pass left it
  update,     // an optimizer takes a parameter and its gradient
  parameter,  // a parameter after an update, or at the start of the stretch; its precise values are reset here
  read,       // the host language read the tensor's values
  state,      // was changed in place, and outlives the stretch
};

enum class FlowPhase : std::uint8_t { forward, loading, autograd, own_backward };

// One node of the data flow.
struct Flow {
  SiteId site = 0;
  Identity identity = 0;   // unique within a run, and the same when the run is repeated
  std::int64_t since = 0;  // the first step of its stretch
  FlowRole role = FlowRole::op;
  FlowPhase phase = FlowPhase::forward;
  std::vector<Argument> arguments;
  std::vector<FlowInput> inputs;
  std::vector<Value> outputs;  // have digests only for the roles data, draw and carried
  bool imprecise = false;      // it could not be computed in higher precision
  std::uint64_t parameter = 0;
  std::string label;    // the parameter's name, or the value of a constant
  std::string library;  // the package that called it for the user's line, if that is not the framework
  Frame library_line;
  Layer layer;
  SAMEBITS_RECORD("flow", SAMEBITS_FIELD(site), SAMEBITS_FIELD(identity), SAMEBITS_FIELD(since), SAMEBITS_FIELD(role),
                  SAMEBITS_FIELD(phase), SAMEBITS_FIELD(arguments), SAMEBITS_FIELD(inputs), SAMEBITS_FIELD(outputs),
                  SAMEBITS_FIELD(imprecise), SAMEBITS_FIELD(parameter), SAMEBITS_FIELD(label), SAMEBITS_FIELD(library),
                  SAMEBITS_FIELD(library_line), SAMEBITS_FIELD(layer))
};

// After an update: the sums over all parameters of their first element, their second, and so on.
struct WeightSample {
  std::vector<double> sums;
  SAMEBITS_RECORD("weight_sample", SAMEBITS_FIELD(sums))
};

// The versions of the packages that the program has imported, and the framework's switches.
struct Environment {
  Settings versions;
  Settings switches;
  SAMEBITS_RECORD("environment", SAMEBITS_FIELD(versions), SAMEBITS_FIELD(switches))
};

// What a batch probe changed around a row. A row is one index along the batch axis.
enum class Variation : std::uint8_t {
  alone,
  neighbours,  // a batch of the same size, with other rows beside it
  place,       // the same rows in another order
  padding,     // without its padding
  cache,       // a step of decoding, against one pass over the whole sequence
};

// Why a probe has no answer.
enum class Obstacle : std::uint8_t {
  none,
  no_batch_axis,  // slicing the inputs along any axis does not slice an output to match
  unsteady,       // repeating the same call gives other values: the model draws random numbers or keeps state
  failed,         // the model raised
  no_precision,   // the values differ, and the model does not run in another precision
};

// What became of an output of the program's own call.
enum class OutputUse : std::uint8_t { read, unread, trained };

// What the first op whose result changes does.
enum class OpClass : std::uint8_t {
  other,
  running_batch_norm,  // normalises by the batch, although it keeps running statistics
  batch_norm,          // normalises by the batch, and keeps no running statistics
  attention,
  recurrence,
  convolution,
  product,
  softmax,
  reduction,
  selection,
  elementwise,
};

// How the producer knows which positions are padding.
enum class PaddingSource : std::uint8_t {
  none,
  mask,
  lengths,
  index,   // an embedding's padding index, or the model's padding token
  unused,  // a mask or lengths that the program has, but does not pass to the model
  fill,    // one value that occurs only at the rows' ends
};

// A model in evaluation was called again with its batch changed, and one output was compared.
struct BatchProbe {
  SiteId site = 0;             // the program's call
  SiteId origin = 0;           // the first op, on the way to this output, at which the row's values change
  std::int64_t called_at = 0;  // the step of the call; the event is written later, once `use` is known
  std::string model;           // its class
  std::string module;          // the module in which the origin runs
  Variation variation = Variation::alone;
  Obstacle obstacle = Obstacle::none;
  std::string error;  // what the model raised
  OutputUse use = OutputUse::read;
  OpClass op_class = OpClass::other;
  std::int64_t ops_before = 0;  // how many ops of the call come before the origin
  bool outside = false;         // the origin is in the code around the model
  // The largest change of an element. The change is measured again in float64, and each side's rounding error is its
  // distance from its own float64 result. A model that already runs in float64 is measured again in float32.
  std::string dtype;
  double difference = 0;
  double precise_difference = 0;
  double rounding_error = 0;
  double magnitude = 0;  // of the elements that change
  // The axis that was varied, and the evidence for and against it being the batch axis.
  Shape shape;  // of the input
  std::int64_t axis = 0;
  bool axis_known = false;       // from a data loader, or from the shape of the padding
  bool other_axis_fits = false;  // the outputs follow another axis too, and its rows are independent
  bool flat = false;             // a row is one vector or one token, as an element of a set or a sequence is
  bool one_sample = false;       // the model also treats the whole input as one sample
  bool pairwise = false;         // it makes a table of all pairs of rows
  bool same_with_other_neighbours = false;
  PaddingSource padding = PaddingSource::none;
  bool left_padded = false;
  std::int64_t length = 0;  // of the row without its padding, or of the decoded sequence
  std::int64_t padded_length = 0;
  SAMEBITS_RECORD("batch_probe", SAMEBITS_FIELD(site), SAMEBITS_FIELD(origin), SAMEBITS_FIELD(called_at),
                  SAMEBITS_FIELD(model), SAMEBITS_FIELD(module), SAMEBITS_FIELD(variation), SAMEBITS_FIELD(obstacle),
                  SAMEBITS_FIELD(error), SAMEBITS_FIELD(use), SAMEBITS_FIELD(op_class), SAMEBITS_FIELD(ops_before),
                  SAMEBITS_FIELD(outside), SAMEBITS_FIELD(dtype), SAMEBITS_FIELD(difference),
                  SAMEBITS_FIELD(precise_difference), SAMEBITS_FIELD(rounding_error), SAMEBITS_FIELD(magnitude),
                  SAMEBITS_FIELD(shape), SAMEBITS_FIELD(axis), SAMEBITS_FIELD(axis_known),
                  SAMEBITS_FIELD(other_axis_fits), SAMEBITS_FIELD(flat), SAMEBITS_FIELD(one_sample),
                  SAMEBITS_FIELD(pairwise), SAMEBITS_FIELD(same_with_other_neighbours), SAMEBITS_FIELD(padding),
                  SAMEBITS_FIELD(left_padded), SAMEBITS_FIELD(length), SAMEBITS_FIELD(padded_length))
};

// A place in a scenario computed single bools, and nothing read any of them before the script ended.
struct UnreadPredicate {
  SiteId site = 0;
  std::int64_t first_step = 0;
  SAMEBITS_RECORD("unread_predicate", SAMEBITS_FIELD(site), SAMEBITS_FIELD(first_step))
};

using Event =
    std::variant<Header, Site, Step, Seed, Draw, Op, Batch, Write, Access, Branch, Metric, Probe, Placement, Broadcast,
                 Checkpoint, Gap, End, Influence, Trial, File, ClockRead, SmallSet, Scope, Crash, Name, ScheduleBreak,
                 SharedWrite, OptimizerSettings, Flow, WeightSample, Environment, BatchProbe, UnreadPredicate>;

}  // namespace samebits::trace
