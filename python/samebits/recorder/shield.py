"""Bypasses a hook that fails, so that the program gets what it would have got without the recorder.

A hook may fail before or after it has called the original function, which must not run twice. So the hook gets a proxy
that remembers the original's outcome. After a failure, the program gets that outcome if there is one, and otherwise the
original is called now. The failure is recorded as a gap.
"""

from typing import Any

from samebits.recorder import hooks, sites
from samebits.recorder.journal import Journal
from samebits.recorder.native import extension


def raise_shield(journal: Journal) -> None:
    """Shields the hooks that are installed from now on."""

    def shielded(original: hooks.Function, around: hooks.Function) -> hooks.Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            attempt = extension.Attempt(original)
            try:
                return around(attempt.call, *args, **kwargs)
            except Exception as error:
                results, raised = attempt.outcome()
                # These are not failures of the hook: the original's own error, the end of an iteration, and an error in
                # the program's code that the hook called.
                if error is raised or isinstance(error, StopIteration) or sites.raised_at(error):
                    raise
                failure = error
            finally:
                attempt.end()
            # If the original raises here too, the arguments were at fault, and no gap is recorded.
            if not results and not raised:
                results = (original(*args, **kwargs),)
            journal.failed(f"calls of {getattr(original, '__qualname__', 'a library')}", failure)
            if raised and not results:
                raise raised
            return results[0]

        return call

    hooks.shields.append(shielded)
