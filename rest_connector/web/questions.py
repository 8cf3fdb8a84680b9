"""What the user must answer before the page acts. A call without the answer is refused."""

import threading
from collections import defaultdict
from typing import Any

from rest_connector.diagnose.posts import is_undecided_post
from rest_connector.messages import listed
from rest_connector.saved.credentials import credentials_of
from rest_connector.saved.secrets import Saved
from rest_connector.web.editor import Editor
from rest_connector.web.form import as_label


class Unanswered(Exception):
    """`question` is for the page, which asks it and calls again."""

    def __init__(self, text: str, **question: Any) -> None:
        self.text, self.question = text, question


class Questions:
    """Remembers where each credential has gone, so that an unsaved form is guarded too."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._servers: dict[str, set[str]] = defaultdict(set)

    def remember(self, opened: Saved) -> None:
        """Its variables and files stay guarded if it is removed while its form is open."""
        with self._lock:
            for one in credentials_of(opened.fields, {}):
                self._servers[one.identity] |= one.servers

    def before_requests(self, editor: Editor, *, may_send_once: bool = False) -> Editor:
        self.about_servers(editor)
        is_guess = editor.reads and is_undecided_post(editor.draft.settings, editor.mode)
        if is_guess or (editor.mode == "once" and not may_send_once):
            text = "This POST may create or change records, so it hasn't been sent."
            raise Unanswered(text, about="post", once=may_send_once)
        return editor

    def about_servers(self, editor: Editor) -> Editor:
        """Also before a save, after which the changed server would pass for the usual one."""
        earlier, now = editor.draft.earlier_credentials(), editor.draft.credentials()
        with self._lock:
            for one in earlier:
                self._servers[one.identity] |= one.servers
            known = {one: self._servers[one.identity] for one in now}
            moved = [one for one in now if known[one] and one.servers - known[one] - editor.allowed]
            if moved:
                old = sorted({server for one in moved for server in known[one]})
                new = sorted({server for one in moved for server in one.servers - known[one]})
                fields = dict.fromkeys(as_label(one.field, None) for one in moved)
                text = (
                    f"The credentials in {listed(fields, 'and')} were for {listed(old, 'and')}. "
                    f"They would now go to {listed(new, 'and')}."
                )
                raise Unanswered(text, about="servers", servers=new)
            for one in now:
                self._servers[one.identity] |= one.servers
        return editor
