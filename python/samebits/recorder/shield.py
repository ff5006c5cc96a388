"""Goes around a hook that fails, so that the program gets what it would have got without the recorder."""

from typing import Any

from samebits.recorder import hooks, sites
from samebits.recorder.journal import Journal
from samebits.recorder.native import extension


def raise_shield(journal: Journal) -> None:
    """For the hooks that are installed from now on."""

    def shielded(original: hooks.Function, around: hooks.Function) -> hooks.Function:
        def call(*args: Any, **kwargs: Any) -> Any:
            attempt = extension.Attempt(original)
            try:
                return around(attempt.call, *args, **kwargs)
            except Exception as error:
                results, raised = attempt.outcome()
                # A hook may end an iteration on purpose, and may call the program's own functions.
                if error is raised or isinstance(error, StopIteration) or sites.raised_at(error):
                    raise
                failure = error
            finally:
                attempt.end()
            # An error that the call raises by itself too was the program's, and no failure of the hook.
            if not results and not raised:
                results = (original(*args, **kwargs),)
            journal.failed(f"calls of {getattr(original, '__qualname__', 'a library')}", failure)
            if raised and not results:
                raise raised
            return results[0]

        return call

    hooks.shields.append(shielded)
