"""Decides whether an idle connection may carry the next request.

A server may close an idle connection just as a request sets out, and then nobody knows whether it
was processed. A request that can be repeated takes that risk. One that can't uses a connection
only if it was in use a moment ago, and the server has shown that it keeps connections open.
"""

import socket
import ssl
import sys
from typing import Any

from urllib3.util import wait_for_read

# Seconds for which an idle connection is taken to be open.
_SURELY_OPEN = 0.9
_PROBABLY_OPEN = 50.0
# Seconds that a server is given to close a connection after its response.
_TIME_TO_CLOSE = 0.02
_DISTRUSTED_REQUESTS = 100


class KeepAlive:
    """What is known about one server. Some close after each response without saying so."""

    def __init__(self) -> None:
        self._confirmed = False
        self._distrusted_for = 0

    def confirm(self) -> None:
        """A second response has come on one connection."""
        self._confirmed = True

    def distrust(self) -> None:
        """For a while, requests that can't be repeated each get a new connection."""
        self._confirmed, self._distrusted_for = False, _DISTRUSTED_REQUESTS

    def allows(self, sock: Any, idle: float, *, repeatable: bool, in_handshake: bool) -> bool:
        """An idle socket with something to read has been closed by the server."""
        if repeatable:
            return idle < _PROBABLY_OPEN and not wait_for_read(sock, 0)
        if not in_handshake and (idle > _SURELY_OPEN or self._distrusted_for > 0):
            self._distrusted_for -= 1
            return False
        if wait_for_read(sock, 0 if self._confirmed else max(0, _TIME_TO_CLOSE - idle)):
            self.distrust()
            return False
        return True


def never_arrived(sock: Any, written: int) -> bool:
    """Whether the server provably closed the connection before the last `written` bytes came.

    Its closing packet acknowledges all that it had received, so bytes that are still
    unacknowledged never reached it. Only Linux tells how many there are.
    """
    if sys.platform != "linux" or type(sock) not in (socket.socket, ssl.SSLSocket):
        return False
    import fcntl
    import termios

    try:
        waiting = fcntl.ioctl(sock.fileno(), termios.TIOCOUTQ, bytes(4))
    except OSError:
        return False
    return int.from_bytes(waiting, sys.byteorder) >= written > 0
