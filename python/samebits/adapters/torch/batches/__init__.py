"""The factor `batch`: does a sample's output depend on the rest of its batch?

The test is an experiment, called a *probe*. One of the program's own calls of a model in evaluation is saved and made
again with its batch changed, and a row's outputs are compared. Other batch sizes take other kernels and so round
differently. A change therefore counts (it *persists*) only if it is still there in float64.

Probes must leave no trace: the program's tensors, objects, generators, files and output stay as they were. These
modules only report what they measured, and the rule batch-dependence judges it.

- `calls` picks the calls to probe, `snapshot` saves one, and `sandbox` makes it again without side effects.
- `layouts` finds the batch axis. `rows` varies the other rows, `padding` removes a row's padding, and `decoding`
  replaces a cached decoding step by one pass over the whole sequence.
- `measure` compares two outputs in two precisions, and `first_op` finds the op at which they begin to differ.
- `surroundings` follows the code around the model, to learn how an output is used, and `glue` probes that code.
"""
