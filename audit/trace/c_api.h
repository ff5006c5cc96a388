// The trace writer for other languages. The Python recorder loads it with ctypes.
//
// Functions that can fail return null, or a message that is valid until this thread's next call.
#pragma once

#include <stddef.h>  // NOLINT(modernize-deprecated-headers): this is a C header
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct SamebitsTrace;

// A new trace keeps its events in memory until it is opened: a process learns its rank only after it has started.
struct SamebitsTrace* samebits_trace_new(void);
void samebits_trace_free(struct SamebitsTrace* trace);
const char* samebits_trace_open(struct SamebitsTrace* trace, const char* file, const char* header_json);
const char* samebits_trace_flush(struct SamebitsTrace* trace);

// `name` and the members of `json` are those of events.h, and missing members keep their defaults. A record may also
// be an array of its fields in order, an enumerator is its number, and a double may be a string such as "nan".
const char* samebits_trace_write(struct SamebitsTrace* trace, const char* name, const char* json);

// The commonest events, in bulk and without JSON. Each op is its site, identity, kind, host inputs and elements, its
// output's digest, the places of its type and its device in `names`, its rank and its number of inputs; then its
// shape and its inputs' digests.
const char* samebits_trace_write_ops(struct SamebitsTrace* trace, const uint64_t* words, size_t word_count,
                                     const char* const* names, size_t name_count);

uint64_t samebits_digest(const void* bytes, size_t size);
const char* samebits_version(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
