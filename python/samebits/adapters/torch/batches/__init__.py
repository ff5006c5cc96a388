"""The factor `batch`: does a sample's output depend on the rest of its batch?

`calls` picks some of the program's calls of a model in evaluation. Each is saved (`snapshot`) and made again where it
can do no harm (`sandbox`): with other rows (`rows`), without its padding (`padding`), or without a cache (`decoding`).
`measure` compares the outputs in two precisions, and `first_op` finds where they part. `surroundings` follows the code
around the model, to learn what becomes of an output, and `glue` probes that code. The rule judges what they report.
"""
