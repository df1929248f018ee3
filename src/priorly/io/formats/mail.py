"""The text of a mail message, as its reader would see it."""

import email
import email.policy
from email.message import Message
from html.parser import HTMLParser

_UNSEEN_TAGS = ("script", "style")
# These style the letters of a word without ending it.
_INLINE_TAGS = ("a", "b", "big", "em", "font", "i", "small", "span", "strong", "sub", "sup", "u")


def mail_text(data: bytes) -> str:
    """The sender, the subject and every part that is text. U+FFFD marks what cannot be decoded."""
    message = email.message_from_bytes(data)
    # Both are parsed as plain headers, since a sender's address is often malformed.
    pieces = [
        str(email.policy.default.header_fetch_parse("subject", value))
        for name, value in message.raw_items()
        if name.lower() in ("from", "subject")
    ]
    pieces += [_part_text(part) for part in message.walk() if part.get_content_maintype() == "text"]
    return "\n".join(pieces).encode(errors="replace").decode()


def _part_text(part: Message) -> str:
    data = part.get_payload(decode=True)
    data = data if isinstance(data, bytes) else b""
    try:
        text = data.decode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        text = data.decode("utf-8", "replace")
    if part.get_content_subtype() != "html":
        return text
    page = _VisibleText()
    # A last tag flushes the text, where `close` would take quadratic time over unfinished tags.
    page.feed(text + "<p>")
    return "".join(page.pieces)


class _VisibleText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._unseen = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._unseen = tag in _UNSEEN_TAGS

    def handle_endtag(self, tag: str) -> None:
        self._unseen = False
        if tag not in _INLINE_TAGS:
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.pieces.append(data)

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """A browser takes `<![...>` for a comment, where Python's parser may raise an error."""
        return self.parse_bogus_comment(i)
