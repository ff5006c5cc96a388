// Writes the suggested repairs for a Python program's generators, with a line of code that fits the library, the seed
// and the place.
//
// Code is put in backquotes. Where it needs a value that only the program has, it uses a placeholder name, which the
// sentence explains. `from` is the finding's own location, so that other lines of that file can be named briefly.
#pragma once

#include <string>

#include "audit/read/cursor.h"

namespace samebits::audit {

// "NumPy's global generator", "a NumPy RandomState that sklearn made"
std::string generator_name(const Generator& generator);

// Whether the generator is Python's, NumPy's, Numba's or PyTorch's. TensorFlow's and JAX's are seeded differently.
bool is_sequential_family(const Generator& generator);
// Code that seeds a global generator, or makes a new one of this kind: "np.random.seed(7)", "random.Random(7)".
std::string seeding_code(const Generator& generator, const std::string& seed);
// Code that makes a private generator with the same methods, to replace a shared one.
std::string own_generator_code(const Generator& generator, const std::string& seed);
// The generator's seed, as code.
std::string seed_of(const Generator& generator);
// A seed that the program is unlikely to use already, since it is not next to this generator's.
std::string other_seed(const Generator& generator);

// A sentence, without its full stop, on how to give the generator this seed: at its seeding, through the library that
// makes it, or at the draw.
std::string give_seed(const Generator& generator, const Place& draw, const std::string& seed, const Location& from);
// The same with a seed that differs each time, as a whole sentence.
std::string give_changing_seed(const Generator& generator, const Place& draw, const Location& from);

// For a generator that starts from the same state again and again, in one process. Set `seeding_stays` if its seeding
// cannot simply be moved in front of a loop.
std::string repair_restart(const Generator& generator, const Place& draw, bool seeding_stays, const Location& from);
// For a generator that every task of a pool seeds with the same seed.
std::string repair_tasks(const Generator& generator, const Place& draw, const Location& from);
// For a generator that starts from the same state in several workers or tasks.
std::string repair_workers(const Generator& generator, const Place& draw, const Process& worker, const Location& from);
std::string repair_ranks(const Generator& generator, const Location& from);
// For two places that draw from the same state. The repair gives the generator of `draw` a seed unlike that of `other`.
std::string repair_shared_state(const Generator& generator, const Place& draw, const Generator& other,
                                const Location& from);

}  // namespace samebits::audit
