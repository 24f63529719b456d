"""Runs a command on a terminal until it shows a text, and then presses Ctrl-C and Ctrl-D until it ends.

The command's standard error stays this program's own. If the text never shows, the screen is printed.
"""
import fcntl, os, pty, re, select, struct, sys, termios, time

wanted, command = os.fsencode(sys.argv[1]), sys.argv[2:]
stderr = os.dup(2)
pid, terminal = pty.fork()
if pid == 0:
    os.dup2(stderr, 2)
    os.execvp(command[0], command)
fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))

# Programs wait for a terminal to say where its cursor is, and what kind it is.
ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c"}
screen, deadline, keys = b"", time.monotonic() + 90, [b"\x03", b"\x03", b"\x04"]

def text():
    return re.sub(rb"\x1b\[[0-9;?<>=]*[ -/]*[@-~]", b"", screen)

while time.monotonic() < deadline:
    if select.select([terminal], [], [], 0.3)[0]:
        try:
            output = os.read(terminal, 65536)
        except OSError:
            break
        screen += output
        for question, answer in ANSWERS.items():
            os.write(terminal, answer * output.count(question))
    elif wanted in text():
        os.write(terminal, keys[0])
        keys.append(keys.pop(0))
else:
    os.kill(pid, 15)
os.waitpid(pid, 0)
if wanted not in text() or time.monotonic() >= deadline:
    print(text().decode(errors="replace")[-4000:])
    sys.exit(1)
