"""Misbehaving responses, a token server, and small helpers for the HTTP tests."""

import contextlib
import select
import socket
import ssl
import struct
import threading
import time
import traceback
import uuid
from urllib.parse import parse_qsl

import trustme

from rest_connector import Connection
from tests.loopback import Reply

ROWS = [{"n": 1}, {"n": 2}]


def numbers(connection, **arguments):
    return connection.read(**arguments)["n"].tolist()


def in_turn(*responses):
    """A script that gives each response once, and the last one from then on."""
    return lambda call: responses[min(call.number, len(responses)) - 1]


def refusal(status, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply({"message": "not now"}, status=status, headers=named)


def moved(status, location):
    return Reply(status=status, headers={"Location": location})


def pages(last):
    """One row a page."""
    return lambda call: [{"n": n}] if 1 <= (n := call.integer("page", 1)) <= last else []


def raw(*pieces, pause=0.0):
    """Writes these bytes, and hangs up."""

    def write(handler):
        handler.close_connection = True
        for piece in pieces:
            handler.wfile.write(piece)
            time.sleep(pause)

    return write


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.close_connection = True
    handler.rfile.close()
    handler.connection.close()


def stall(handler):
    """Says nothing until the client hangs up."""
    handler.close_connection = True
    handler.connection.settimeout(30)
    handler.connection.recv(1)


def relay(client, server):
    """Passes bytes both ways, as a proxy's tunnel does, until one side closes."""
    other = {server: client, client: server}
    while ready := select.select(list(other), [], [], 10)[0]:
        if not (data := ready[0].recv(65536)):
            return
        other[ready[0]].sendall(data)


cut_body = raw(b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n[]")


@contextlib.contextmanager
def closed_port():
    """A URL that refuses connections, and that nothing else can take meanwhile."""
    with socket.socket() as sock:
        sock.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{sock.getsockname()[1]}"


def connect(url, **fields):
    return Connection(**{"base_url": url, "retry_delay": 0.002} | fields)


def form(call):
    return dict(parse_qsl(call.body.decode()))


def issuing(**more):
    """A token server's script: access-1, access-2 and so on."""
    return lambda call: {"access_token": f"access-{call.number}", "token_type": "Bearer"} | more


def oauth(tokens, **fields):
    """The path is new each time, since ports recur and rotations are remembered by URL."""
    usual = {
        "token_url": f"{tokens.url}/{uuid.uuid4()}",
        "client_id": "app",
        "secret": "client-secret-1",
    }
    return {"auth": "oauth2"} | usual | fields


def everything_in(error):
    """The traceback, and every attribute of each chained error, hidden ones too."""
    texts = traceback.format_exception(error)
    while error is not None:
        texts += [repr(error), repr(vars(error))]
        error = error.__cause__ or error.__context__
    return "\n".join(texts)


def own_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("rest-connector")]


class Authority:
    def __init__(self):
        self.ca = trustme.CA()
        self.pem = self.ca.cert_pem.bytes().decode()
        client = self.ca.issue_cert("client.example")
        self.client = {
            "client_cert": client.cert_chain_pems[0].bytes().decode(),
            "client_key": client.private_key_pem.bytes().decode(),
        }

    def server(self, name="127.0.0.1", clients=ssl.CERT_NONE):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ca.issue_cert(name).configure_cert(context)
        self.ca.configure_trust(context)
        context.verify_mode = clients
        return context
