"""python interrupt.py REGISTRY FOLDER

Makes each change to copies of a registry, in FOLDER/CHANGE/HOW-N, and cuts it short in every way: by SIGKILL
before its Nth call to the file system, and by a disk that takes only N bytes of a file.
"""

import itertools
import os
import resource
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

from densor.registry.store import Registry
from densor.schemas.errors import RegistryError

WRITING_CALLS = {"mkdir", "write", "flush", "fsync", "replace", "rename", "unlink", "rmdir"}

CHANGES = {
    "first": lambda registry, model: registry.register("new", model),
    "train": lambda registry, model: registry.register("penguins", model, promote=True),
    "promote": lambda registry, _: registry.promote("penguins@3"),
    "rollback": lambda registry, _: registry.rollback("penguins"),
    "remove": lambda registry, _: registry.remove("penguins@2", force=True),
}


def kill_before_call(number):
    calls = itertools.count()

    def watch(frame, event, function):
        if event == "c_call" and function.__name__ in WRITING_CALLS and next(calls) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.setprofile(watch)


def fill_disk_at(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def attempt(name, interrupt, number):
    """The exit code of a process that makes the change to a new copy."""
    copy = shutil.copytree(original, folder / name / f"{interrupt.__name__}-{number}", copy_function=os.link)
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    interrupt(number)
    with suppress(RegistryError):
        CHANGES[name](Registry(copy), model)
    os._exit(0)


if __name__ == "__main__":
    original, folder = map(Path, sys.argv[1:])
    model = Registry(original).load("penguins", "cpu")
    for name in CHANGES:
        for number in itertools.count():
            if (code := attempt(name, kill_before_call, number)) != -signal.SIGKILL:
                break
        assert [code, *(attempt(name, fill_disk_at, size) for size in (0, 20, 1000, 30_000))] == [0] * 5
