"""Makes random file calls in the working folder, and prints what each gave. The argument is the seed."""

import errno
import os
import random
import shutil
import stat
import sys

choices = random.Random(int(sys.argv[1]))
top = os.getcwd()


def some_path():
    path = "/".join(choices.choice("abcd") for _ in range(choices.choice([1, 1, 2, 2, 3])))
    return choices.choice([path, path, f"{top}/{path}", f"{top}/a/../{path}"])


def write(mode):
    with open(some_path(), mode) as file:
        return file.write(str(choices.random()))


def read():
    with open(some_path()) as file:
        return file.read()


def describe(path, follow):
    status = os.stat(path, follow_symlinks=follow)
    return stat.filemode(status.st_mode) + str(status.st_size) if stat.S_ISREG(status.st_mode) else status.st_mode >> 12


def from_inside(call):
    os.chdir(some_path())
    try:
        return os.getcwd().removeprefix(top), call()
    finally:
        os.chdir(top)


def list_after_renaming():
    old, new = some_path(), some_path()
    folder = os.open(old, os.O_RDONLY | os.O_DIRECTORY)
    os.rename(old, new)
    return sorted(os.listdir(folder))


def tree():
    return sorted((path, sorted(folders + files)) for path, folders, files in os.walk("."))


CALLS = {
    "write": lambda: write(choices.choice(["w", "a", "x", "r+"])),
    "read": read,
    "truncate": lambda: os.truncate(some_path(), choices.choice([0, 3])),
    "stat": lambda: describe(some_path(), choices.random() < 0.5),
    "chmod": lambda: os.chmod(some_path(), choices.choice([0o700, 0o755])),
    "list": lambda: sorted(os.listdir(some_path())),
    "mkdir": lambda: os.mkdir(some_path()),
    "makedirs": lambda: os.makedirs(some_path(), exist_ok=True),
    "rmdir": lambda: os.rmdir(some_path()),
    "remove": lambda: os.remove(some_path()),
    "rename": lambda: os.rename(some_path(), some_path()),
    "link": lambda: os.link(some_path(), some_path(), follow_symlinks=False),
    "symlink": lambda: os.symlink(some_path(), some_path()),
    "realpath": lambda: os.path.realpath(some_path()).removeprefix(top),
    "rmtree": lambda: choices.random() < 0.3 and shutil.rmtree(some_path()),
    "write inside": lambda: from_inside(lambda: write("a")),
    "list inside": lambda: from_inside(lambda: sorted(os.listdir())),
    "list after renaming": list_after_renaming,
    "tree": tree,
}

for _ in range(400):
    name = choices.choice(list(CALLS))
    try:
        print("call", name, CALLS[name]())
    except OSError as error:
        print("call", name, errno.errorcode.get(error.errno))
