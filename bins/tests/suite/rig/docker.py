"""Runs a command as Docker's default profile would: with no user namespaces, and no `pidfd_getfd`."""
import ctypes, os, platform, struct, sys

clone, unshare = {"x86_64": (56, 272), "aarch64": (220, 97)}[platform.machine()]
LOAD, EQUALS, HAS, RETURN, NEWUSER = 0x20, 0x15, 0x45, 0x06, 0x10000000
program = [
    (LOAD, 0, 0, 0), (EQUALS, 4, 0, 438), (EQUALS, 1, 0, clone), (EQUALS, 0, 3, unshare),
    (LOAD, 0, 0, 16), (HAS, 0, 1, NEWUSER), (RETURN, 0, 0, 0x50001), (RETURN, 0, 0, 0x7FFF0000),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0 and prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0) == 0
# Python ignores SIGPIPE, and the command must not inherit that.
os.execvp("env", ["env", "--default-signal", *sys.argv[1:]])
