"""Keeps a Python process on the loopback interface. Python runs this at start-up if it is on the path."""

import ipaddress
import socket

#: A name for 127.0.0.1. Lithops wants storage by a name that workers can reach, and not by that address.
SERVICE_HOST = "services.test"

_getaddrinfo = socket.getaddrinfo
_connect = socket.socket.connect
_bind = socket.socket.bind


def _require_loopback(host):
    try:
        allowed = host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        allowed = False
    if not allowed:
        raise socket.gaierror(socket.EAI_NONAME, f"Tests stay on this machine, and {host!r} is elsewhere")


def _own_address(host):
    """A server that asks for every interface gets only the loopback one."""
    return "127.0.0.1" if host in (None, "", "0.0.0.0") else host


def getaddrinfo(host, *arguments, **keywords):
    address = "127.0.0.1" if host == SERVICE_HOST else _own_address(host)
    _require_loopback(address)
    return _getaddrinfo(address, *arguments, **keywords)


def connect(self, address):
    if self.family != socket.AF_UNIX:
        _require_loopback(address[0])
    _connect(self, address)


def bind(self, address):
    if self.family == socket.AF_INET:
        address = (_own_address(address[0]), address[1])
    _bind(self, address)


def install(set_attribute):
    set_attribute(socket, "getaddrinfo", getaddrinfo)
    # The usual one asks a name server.
    set_attribute(socket, "getfqdn", lambda name="": name or "localhost")
    set_attribute(socket.socket, "connect", connect)
    set_attribute(socket.socket, "bind", bind)


if __name__ == "sitecustomize":
    install(setattr)
