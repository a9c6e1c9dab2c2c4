"""Which process is at the other end of a loopback connection to this server. Linux only."""

import os
import socket
import struct
from contextlib import suppress

import psutil

NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
ANY = 0xFFFFFFFF


def socket_inode(client_port, server_port):
    """Ask the kernel about one connection, as `ss` does. Reading all of /proc/net/tcp takes far longer."""
    loopback = socket.inet_aton("127.0.0.1")
    query = struct.pack("=BBxxI", socket.AF_INET, socket.IPPROTO_TCP, ANY)
    query += struct.pack("!HH16s16sIII", client_port, server_port, loopback, loopback, 0, ANY, ANY)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(struct.pack("=IHHII", 16 + len(query), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0) + query)
        reply = kernel.recv(4096)
    found = struct.unpack_from("=H", reply, 4)[0] == SOCK_DIAG_BY_FAMILY
    return struct.unpack_from("=I", reply, 84)[0] if found else None


def holds(pid, inode):
    with suppress(OSError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.readlink(f"/proc/{pid}/fd/{descriptor}") == f"socket:[{inode}]":
                    return True
    return False


class ConnectionOwners:
    """Looks only at the process that started this one, and at its descendants."""

    def __init__(self):
        self.starter = psutil.Process().parent()
        self.recent = []

    def candidates(self):
        yield from self.recent
        with suppress(psutil.Error):
            family = [self.starter, *self.starter.children(recursive=True)]
            self.recent = [process.pid for process in reversed(family) if process.pid != os.getpid()]
            yield from self.recent

    def find(self, client_port, server_port):
        """The owner's pid, or 0 for all strangers."""
        inode = socket_inode(client_port, server_port)
        pid = next((pid for pid in self.candidates() if holds(pid, inode)), 0)
        self.recent = [pid, *(other for other in self.recent if other != pid)]
        return pid
