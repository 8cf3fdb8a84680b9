"""Calls the page's API over its socket, as the browser does."""

import base64
import http.client
import json
import time
from dataclasses import dataclass


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    content: bytes

    @property
    def json(self):
        return json.loads(self.content)


class Page:
    """`heard` is everything that the browser was ever told."""

    def __init__(self, server):
        self.server, self.heard = server, ""

    def call(self, method, path, body=None, **headers):
        usual = {"Authorization": f"Bearer {self.server.token}", "Content-Type": "application/json"}
        headers = {name: value for name, value in (usual | headers).items() if value is not None}
        line = http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=120)
        try:
            line.request(method, path, body and json.dumps(body), headers)
            response = line.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        finally:
            line.close()
        self.heard += f"{reply.headers}{reply.content.decode(errors='replace')}"
        return reply

    def get(self, path):
        return _accepted(self.call("GET", f"/api/{path}"))

    def post(self, path, **body):
        return _accepted(self.call("POST", f"/api/{path}", body))

    def refusal(self, path, **body):
        reply = self.call("POST", f"/api/{path}", body)
        assert 400 <= reply.status < 500, reply.content
        return reply.json

    def wait(self, key, until=lambda state: state["state"] != "running"):
        deadline = time.monotonic() + 120
        while not until(state := self.get(f"downloads/{key}")):
            assert time.monotonic() < deadline, state
            time.sleep(0.02)
        return state


def rows(content, name="rows.csv"):
    content = content.encode() if isinstance(content, str) else content
    return {"name": name, "content": base64.b64encode(content).decode()}


def statuses(report):
    return {check["name"]: check["status"] for check in report["checks"]}


def _accepted(reply):
    assert reply.status == 200, reply.content
    return reply.json
