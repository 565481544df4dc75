"""Which link targets are passed on, and in what form."""

import re
from urllib.parse import quote, urlsplit

from postroom.mime.invisible import strip_invisible

LONGEST_LINK = 150
LONGEST_TRACKING_LINK = 80

_TRACKING = re.compile(
    r"utm_|click|track|redir|list-manage|safelinks|sendgrid|mandrill|/ls/|/wf/|/c/|/r/|=https?"
    r"|//(?:links?|email|e|em|go|t|url\d+)\.|[\w%=-]{64}",
    re.I,
)
_UNSAFE = re.compile(r"""[\s()<>\[\]\\`"'|]""")


def link_target(href: str | None, *, full: bool) -> str | None:
    """An http, https or mailto address that is safe inside Markdown and HTML, or None."""
    url = re.sub("[\t\n]", "", strip_invisible(href or "")[0]).strip()
    scheme, _, rest = url.partition(":")
    scheme = scheme.lower()
    if scheme == "mailto" and rest:
        if not full and len(url) > LONGEST_LINK:
            rest = rest.partition("?")[0]
    elif scheme in ("http", "https"):
        try:
            # Browsers read a backslash as a slash, which decides what the host is.
            host = urlsplit(url.replace("\\", "/")).netloc.rpartition("@")[2]
        except ValueError:
            return None
        if not host:
            return None
        if not full and _is_long(url):
            rest = f"//{host[:255]}/…"
    else:
        return None
    return _UNSAFE.sub(lambda match: quote(match[0]), scheme + ":" + rest.replace("\\", "/"))


def _is_long(url: str) -> bool:
    if len(url) <= LONGEST_TRACKING_LINK:
        return False
    return len(url) > LONGEST_LINK or bool(_TRACKING.search(url))
