"""What ordinary programs do with shared memory, datagrams and messages."""

import multiprocessing, os, threading
from multiprocessing import shared_memory
from socket import *


def shared():
    for method in ["fork", "spawn"]:
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    block = shared_memory.SharedMemory(create=True, size=8)
    block.buf[0] = 7
    again = shared_memory.SharedMemory(block.name)
    assert again.buf[0] == 7
    block.unlink()


def datagrams():
    for family, address in [(AF_INET, ("localhost", 0)), (AF_INET, ("", 0)), (AF_UNIX, "own.sock")]:
        server, client = socket(family, SOCK_DGRAM), socket(family, SOCK_DGRAM)
        server.bind(address)
        if family == AF_UNIX:
            client.bind("")
        client.sendto(b"ping", server.getsockname())
        server.sendmsg([b"po", b"ng"], [], 0, server.recvfrom(9)[1])
        assert client.recv(9) == b"pong"
        client.connect(server.getsockname())
        client.send(b"more")
        assert server.recv(9) == b"more"
    os.unlink("own.sock")


def messages():
    """With a second thread, the supervisor sends these itself."""
    left, right = socketpair()
    data, received = os.urandom(3 << 20), bytearray()

    def receive():
        _, descriptors, _, _ = recv_fds(right, 1, 1)
        os.write(descriptors[0], b"passed")
        while len(received) < len(data):
            received.extend(right.recv(1 << 16))

    reader = threading.Thread(target=receive)
    reader.start()
    pipe = os.pipe()
    send_fds(left, [b"x"], [pipe[1]])
    assert left.sendmsg([data[:5], data[5:]]) == len(data)
    reader.join()
    assert received == data and os.read(pipe[0], 9) == b"passed"


def attributes():
    open("labelled", "w").close()
    os.setxattr("labelled", "user.note", b"kept")
    assert os.getxattr("labelled", "user.note") == b"kept"
    os.removexattr("labelled", "user.note")


if __name__ == "__main__":
    for check in [shared, datagrams, messages, attributes]:
        check()
    print("done")
