"""Why no usable response came."""


class Failure(Exception):
    """One attempt's failure, inside this package. `what` continues "GET <URL> ...".

    `sent` is false if the server can't have processed the attempt. A `lasting` failure would
    only happen again. `hint` is a template, with settings in backticks, as an error's is.
    """

    def __init__(
        self, kind: str, what: str, hint: str = "", *, sent: bool = False, lasting: bool = False
    ) -> None:
        super().__init__(kind)
        self.kind, self.what, self.hint = kind, what, hint
        self.sent, self.lasting = sent, lasting


class StaleConnection(Exception):
    """The connection had been closed, and the request provably never reached the server."""


def cancelled(*, sent: bool = False) -> Failure:
    return Failure("cancelled", "was cancelled", sent=sent, lasting=True)
