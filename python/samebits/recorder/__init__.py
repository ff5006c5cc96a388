"""The part of the recorder that knows no library: traces, sites, steps, generators and processes.

start.py says how it gets into a program. These terms recur here and in the adapters:

- A *site* is an op's name and the call stack at which it ran (sites.py).
- An *identity* names one execution of a site within a step. Two runs are aligned by identities.
- A *digest* is a 64-bit hash of a value, and 0 means "not observed" (values.py).
- A *draw* is one call that takes random numbers. Its *address* says which part of a generator's stream it read, and its
  *handle* names it so that a replay can perturb it (generators.py).
- A *host draw* is one made by Python or NumPy, not by a framework's op.
- A *gap* is an event that says what could not be observed. Reports list gaps under "not checked".
- A *guard* turns a failure of the recorder's own code into a gap, so that the program goes on (journal.py).
- A *strand* is a thread, or a pool's task, under a number that is the same in every run. The main thread is 0.
- A process's *role* is "main", "rank" or "helper". A helper, such as a loader's worker, works for another process.
"""
