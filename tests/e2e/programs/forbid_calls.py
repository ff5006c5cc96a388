"""forbid_calls.py CALL,... COMMAND...: runs the command as a container that refuses these calls would, on x86-64."""

import ctypes
import errno
import os
import struct
import sys

NUMBERS = {"ptrace": 101, "chroot": 161, "mount": 165, "unshare": 272, "setns": 308}
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
REFUSE, ALLOW = 0x50000 | errno.EPERM, 0x7FFF0000
SET_NO_NEW_PRIVS, SET_SECCOMP, FILTER_MODE = 38, 22, 2

code = [(LOAD, 0, 0, 0)]
for name in sys.argv[1].split(","):
    code += [(JUMP_IF_EQUAL, 0, 1, NUMBERS[name]), (RETURN, 0, 0, REFUSE)]
code.append((RETURN, 0, 0, ALLOW))
instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *row) for row in code))
prctl = ctypes.CDLL(None).prctl
assert prctl(SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert prctl(SET_SECCOMP, FILTER_MODE, struct.pack("HP", len(code), ctypes.addressof(instructions))) == 0
os.execvp(sys.argv[2], sys.argv[2:])
