"""Real processes and threads for tests. Forked, because a warm process starts in milliseconds."""

import multiprocessing
import traceback
import warnings
from contextlib import ExitStack, contextmanager

from idledger.api import LedgerError
from tests.servers import PATIENCE

FORK = multiprocessing.get_context("fork")


def code_of(action, *args, **kwargs):
    """The code of the action's refusal, or None."""
    try:
        action(*args, **kwargs)
    except LedgerError as error:
        return error.code
    return None


class Child:
    def __init__(self, process, pipe):
        self.process = process
        self.pipe = pipe

    def receive(self):
        assert self.pipe.poll(PATIENCE), "the child process is stuck"
        message = self.pipe.recv()
        if isinstance(message, ChildProcessError):
            raise message
        return message


@contextmanager
def forked(work):
    """Run `work(pipe)` in a child, whose last message is the result."""
    ours, theirs = FORK.Pipe()

    def main():
        try:
            theirs.send(work(theirs))
        except BaseException:  # noqa: BLE001 - the parent raises it
            theirs.send(ChildProcessError(traceback.format_exc()))

    process = FORK.Process(target=main)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        process.start()  # Python warns of forks beside threads, which we mean to survive.
    theirs.close()
    try:
        yield Child(process, ours)
    finally:
        process.kill()
        process.join()
        ours.close()


def race(work, count):
    """The results of `work(number)` in this many processes that start together."""
    start = FORK.Barrier(count)

    def runner(number):
        def run(_):
            start.wait(PATIENCE)
            return work(number)

        return run

    with ExitStack() as stack:
        children = [stack.enter_context(forked(runner(number))) for number in range(count)]
        return [child.receive() for child in children]
