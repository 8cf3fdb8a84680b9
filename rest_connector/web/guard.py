"""Lets only the user's own tab in, and tells the browser to load nothing from elsewhere."""

import hmac

from flask import Flask, Response, abort, request

_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # No text can then be assigned as markup, even by mistake.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def guard(app: Flask, port: int, token: str, *, public: str) -> None:
    """Everything but the endpoint `public` needs the token, unknown URLs too."""
    hosts = {name if port == 80 else f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
    expected = f"Bearer {token}".encode()

    @app.before_request
    def check_request() -> None:
        # Any other host name means DNS rebinding: a site has pointed its name at this machine.
        host = request.headers.get("Host", "").lower()
        if host not in hosts:
            abort(403, f"This page is served only at 127.0.0.1:{port}.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "Another site may not call this page.")
        given = request.headers.get("Authorization", "").encode()
        if request.endpoint != public and not hmac.compare_digest(given, expected):
            abort(401, "This call needs the token. Open the link that rest-connector ui printed.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if response.status_code == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
