// The repairs for a Python program's generators: a line of code for the library, the seed and the place at hand.
//
// Code stands in backquotes. Where it needs a value that only the program has, it uses a name and the sentence says
// what that is. Each repair takes the finding's own location as `from`, to name other lines briefly.
#pragma once

#include <string>

#include "audit/read/cursor.h"

namespace samebits::audit {

// "NumPy's global generator", "a NumPy RandomState that sklearn made"
std::string generator_name(const Generator& generator);

// Whether its family is seeded as `seeding_code` writes it. TensorFlow's and JAX's are not.
bool is_sequential_family(const Generator& generator);
// Seeds a global generator, or makes another of this kind: "np.random.seed(7)", "random.Random(7)".
std::string seeding_code(const Generator& generator, const std::string& seed);
// Makes a generator with the same methods, to take the place of a shared one.
std::string own_generator_code(const Generator& generator, const std::string& seed);
// Its own seed, as code.
std::string seed_of(const Generator& generator);
// A seed that the program is unlikely to use already, since it is not next to this generator's.
std::string other_seed(const Generator& generator);

// Gives the generator this seed, wherever that can be done: at its seeding, through the library that makes it, or at
// the draw. The sentence has no full stop.
std::string give_seed(const Generator& generator, const Place& draw, const std::string& seed, const Location& from);
// The same with a seed that differs each time, as a whole sentence.
std::string give_changing_seed(const Generator& generator, const Place& draw, const Location& from);

// The generator starts from one state again and again, in one process. `seeding_stays` if no one line before a loop
// could take the place of its seeding.
std::string repair_restart(const Generator& generator, const Place& draw, bool seeding_stays, const Location& from);
// Each task of a pool seeds it alike.
std::string repair_tasks(const Generator& generator, const Place& draw, const Location& from);
// It starts from one state in several workers or tasks.
std::string repair_workers(const Generator& generator, const Place& draw, const Process& worker, const Location& from);
std::string repair_ranks(const Generator& generator, const Location& from);
// Two places draw from one state. The generator of `draw` is to move away from `other`.
std::string repair_shared_state(const Generator& generator, const Place& draw, const Generator& other,
                                const Location& from);

}  // namespace samebits::audit
