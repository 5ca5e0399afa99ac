"""What keeps the code under test on this machine."""

import contextlib
import functools
import ipaddress
import sys

_guards = []


def _refuse_other_hosts(event, args):
    if not _guards:
        return
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("localhost", None) and not ipaddress.ip_address(host).is_loopback:
        raise PermissionError(f"A test may not reach {host}.")


@functools.cache
def _add_the_hook():
    sys.addaudithook(_refuse_other_hosts)


def only_loopback_from_now_on():
    _add_the_hook()
    _guards.append(True)


@contextlib.contextmanager
def only_loopback():
    """An audit hook cannot be removed, so it is switched off."""
    only_loopback_from_now_on()
    try:
        yield
    finally:
        _guards.pop()
