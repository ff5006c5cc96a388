#include "audit/findings/repairs.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "audit/findings/wording.h"

namespace samebits::audit {
namespace {

constexpr std::uint32_t kSeedDistance = 1000;  // beyond the seeds that a program gives its ranks and workers
constexpr std::array<std::string_view, 7> kTakeRandomState = {"sklearn",  "scipy",    "pandas", "xgboost",
                                                              "lightgbm", "imblearn", "umap"};
constexpr const char* kEachPass = ", where i counts how often that line has run.";

bool is_global(const Generator& generator) { return generator.kind == trace::GeneratorKind::global; }

std::optional<std::uint32_t> number_of(const Generator& generator) {
  std::uint32_t number = 0;
  const std::string& seed = generator.seed;
  const auto [end, error] = std::from_chars(seed.data(), seed.data() + seed.size(), number);
  return error == std::errc() && end == seed.data() + seed.size() ? std::optional(number) : std::nullopt;
}

// True if the program's own code seeds the generator, at a known line.
bool has_seeding_line(const Generator& generator) {
  return !generator.copied && generator.library.empty() && !generator.seeded_at->location.file.empty();
}

bool is_librarys(const Generator& generator) {
  return !generator.copied && !generator.library.empty() && !generator.seeded_at->location.file.empty();
}

std::string seeding_line(const Generator& generator, const Location& from) {
  return line_of(generator.seeded_at->location, from);
}

// For a generator that inherited its state, and so has no seeding line to change.
std::string seed_at_draw(const Generator& generator, const Place& draw, const std::string& seed, const Location& from) {
  const std::string code = seeding_code(generator, seed);
  const std::string line = line_of(draw.location, from);
  if (is_global(generator)) return fmt::format("Put `{}` before {}", code, line);
  if (draw.direct) return fmt::format("Draw at {} from a new generator, `{}`", line, code);
  return fmt::format("Pass the call at {} a new generator, `{}={}`", line,
                     generator.family.starts_with("torch") ? "generator" : "random_state", code);
}

}  // namespace

std::string generator_name(const Generator& generator) {
  if (generator.owner.empty()) return "a generator";
  const bool own = generator.kind == trace::GeneratorKind::object && !generator.library.empty();
  return own ? fmt::format("{} that {} made", generator.owner, generator.library) : generator.owner;
}

bool is_sequential_family(const Generator& generator) {
  return generator.family == "numpy" || generator.family == "random" || generator.family == "numba" ||
         generator.family.starts_with("torch");
}

std::string seeding_code(const Generator& generator, const std::string& seed) {
  const bool global = is_global(generator);
  const std::string& family = generator.family;
  if (family.starts_with("torch")) {
    const std::string device = family.ends_with("cuda") ? "\"cuda\"" : "";
    return global ? fmt::format("torch.manual_seed({})", seed)
                  : fmt::format("torch.Generator({}).manual_seed({})", device, seed);
  }
  if (family == "numba") return fmt::format("numba.njit(lambda seed: np.random.seed(seed))({})", seed);
  const char* function = global ? "random.seed" : "random.Random";
  if (family == "tensorflow")
    function = generator.kind == trace::GeneratorKind::object ? "tf.random.Generator.from_seed" : "tf.random.set_seed";
  if (family == "jax") function = "jax.random.key";
  if (family == "numpy") {
    function = global ? "np.random.seed" : generator.legacy ? "np.random.RandomState" : "np.random.default_rng";
  }
  return fmt::format("{}({})", function, seed);
}

std::string own_generator_code(const Generator& generator, const std::string& seed) {
  if (is_global(generator) && generator.family == "numpy") return fmt::format("np.random.RandomState({})", seed);
  return seeding_code({.family = generator.family, .legacy = generator.legacy}, seed);
}

std::string seed_of(const Generator& generator) {
  return number_of(generator) || generator.seed.starts_with('[') ? generator.seed : "seed";
}

std::string other_seed(const Generator& generator) {
  return std::to_string(number_of(generator).value_or(0) % (1U << 30U) + kSeedDistance);
}

std::string give_seed(const Generator& generator, const Place& draw, const std::string& seed, const Location& from) {
  if (has_seeding_line(generator)) {
    return fmt::format("Replace the seeding at {} with `{}`", seeding_line(generator, from),
                       seeding_code(generator, seed));
  }
  if (!is_librarys(generator)) return seed_at_draw(generator, draw, seed, from);
  if (is_global(generator)) {
    return fmt::format("Give the call to {} at {} the seed `{}`", generator.library, seeding_line(generator, from),
                       seed);
  }
  const bool random_state = std::ranges::find(kTakeRandomState, generator.library) != kTakeRandomState.end();
  return fmt::format("Pass `{}={}` to {}, which makes this generator at {}", random_state ? "random_state" : "seed",
                     seed, generator.library, seeding_line(generator, from));
}

std::string give_changing_seed(const Generator& generator, const Place& draw, const Location& from) {
  return give_seed(generator, draw, other_seed(generator) + " + i", from) + kEachPass;
}

std::string repair_tasks(const Generator& generator, const Place& draw, const Location& from) {
  return give_seed(generator, draw, other_seed(generator) + " + task", from) +
         ", where task is a number that differs in each task and each time that line runs.";
}

std::string repair_restart(const Generator& generator, const Place& draw, bool seeding_stays, const Location& from) {
  if (seeding_stays || !has_seeding_line(generator)) return give_changing_seed(generator, draw, from);
  return fmt::format("Seed once: move `{}` from {} to before the loop.", seeding_code(generator, seed_of(generator)),
                     seeding_line(generator, from));
}

std::string repair_workers(const Generator& generator, const Place& draw, const Process& worker, const Location& from) {
  const bool of_loader = worker.worker >= 0;
  if (of_loader && is_global(generator) && has_seeding_line(generator)) {
    return fmt::format("Remove `{}` at {} from what the workers run: the loader seeds each of them anew in each epoch.",
                       seeding_code(generator, seed_of(generator)), seeding_line(generator, from));
  }
  // The seeding may be in the parent, where it runs once for all workers. So the repair goes at the draw, in the
  // worker.
  const std::string seed = of_loader ? "torch.randint(2**31, ()).item()" : other_seed(generator) + " + task";
  const bool made_for_draw = is_librarys(generator) && generator.seeded_at->location == draw.location;
  return (made_for_draw ? give_seed(generator, draw, seed, from) : seed_at_draw(generator, draw, seed, from)) +
         (of_loader ? ": PyTorch's own generator differs in each worker and epoch."
                    : ", once in each task, where task is the task's number.");
}

std::string repair_ranks(const Generator& generator, const Location& from) {
  const std::string seed = other_seed(generator) + " + rank";
  const char* where = ", where rank is the process's rank.";
  // The original seeding stays, since the ranks need the same initial weights.
  if (is_global(generator)) {
    return fmt::format("Put `{}` between building the model and training it{}", seeding_code(generator, seed), where);
  }
  return give_seed(generator, *generator.seeded_at, seed, from) + where;
}

std::string repair_shared_state(const Generator& generator, const Place& draw, const Generator& other,
                                const Location& from) {
  const std::string seed = other_seed(generator.copied ? other : generator);
  if (generator.copied) return give_seed(generator, draw, seed, from) + ", once, in place of the copied state.";
  if (generator.seeded_at->location == other.seeded_at->location) {
    return give_seed(generator, draw, seed + " + i", from) + kEachPass;
  }
  return give_seed(generator, draw, seed, from) + ".";
}

}  // namespace samebits::audit
