"""Running mbsync."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence

from postroom.model.errors import (
    AuthFailed,
    ConfigError,
    ConnectionFailed,
    PostroomError,
    ProtocolError,
    TlsFailed,
)
from postroom.sources.local.files import storable
from postroom.sources.mbsync.config import Config, ImapAccount
from postroom.system.processes import run_command

# A desktop program's PATH lacks the places where package managers put it.
_ALSO_SEARCHED = ("/usr/local/bin", "/opt/homebrew/bin", "/opt/local/bin")
# What mbsync prints can hold a password, from its configuration or from PassCmd. So we
# tell the cause in our own words, and quote only complaints about folders.
_CAUSES: tuple[tuple[str, type[PostroomError], str], ...] = (
    (r"channel .* is locked", ConnectionFailed, "another mbsync is running and holds its lock"),
    (
        r"Skipping account|(?:Pass|User)Cmd|password command",
        AuthFailed,
        "it got no user name or password; its PassCmd or UserCmd may need unlocking",
    ),
    (
        r"AUTHENTICAT|'LOGIN|SASL|authentication",
        AuthFailed,
        "the server did not accept the login",
    ),
    (
        r"certificate|SSL|TLS",
        TlsFailed,
        "no secure connection could be made, or the server's certificate is not trusted",
    ),
    (
        r"Cannot (connect|resolve)|No working address|Socket error|unexpected (EOF|BYE)|timeout",
        ConnectionFailed,
        "the server could not be reached, or hung up",
    ),
)
_FOLDER_COMPLAINT = re.compile(r"^(?:Maildir error: |Error: channel ).{1,300}", re.MULTILINE)


class Mbsync:
    def __init__(self, config: Config, channels: Sequence[str], imap: ImapAccount | None) -> None:
        self._config = config
        self._imap = imap
        end_of_options = ["--"] if any(name.startswith("-") for name in channels) else []
        self._arguments = ["-c", str(config.path), *end_of_options, *channels]

    def refresh(self, timeout: float) -> None:
        search = os.pathsep.join([os.environ.get("PATH", os.defpath), *_ALSO_SEARCHED])
        program = shutil.which("mbsync", path=search)
        if not program:
            raise ConnectionFailed(
                "mbsync is not installed, or is not on PATH.", hint="Install the isync package."
            )
        command = [os.path.abspath(program), *self._arguments]
        if self._config.base:
            # Before 1.5, relative paths start where mbsync does.
            command = ["sh", "-c", 'cd "$0" && exec "$@"', str(self._config.base), *command]
        try:
            done = run_command(command, timeout)
        except subprocess.TimeoutExpired:
            raise ConnectionFailed(
                f"mbsync did not finish in {timeout:g} seconds, and was stopped.",
                hint="Call sync_mail again: it goes on where it stopped.",
            ) from None
        except OSError as error:
            raise ConnectionFailed(f"mbsync could not be started: {error.strerror}.") from error
        if done.returncode:
            raise self._failure(done.returncode, done.stderr.decode("utf-8", "replace"))

    def _failure(self, status: int, output: str) -> PostroomError:
        hint = storable(f"For its own words, run: {shlex.join(['mbsync', *self._arguments])}")
        path = storable(str(self._config.path))
        certificate = self._imap.certificate_file if self._imap else None
        if certificate and not os.path.exists(certificate):
            cause = storable(f"its CertificateFile {certificate} does not exist")
            return TlsFailed(f"mbsync failed: {cause}.", hint=hint)
        if line := re.search(rf"^{re.escape(path)}:(\d+): ", output, re.MULTILINE):
            return ConfigError(f"mbsync rejects {path}, line {line[1]}.", hint=hint)
        complaint = _FOLDER_COMPLAINT.search(output)
        # Notices about old keywords name TLS, and a folder can be called anything.
        errors = re.sub(
            r"(?m)^(?:Notice|Warning|\*\*\*|Maildir |Error: channel (?!:)).*", "", output
        )
        for pattern, error, cause in _CAUSES:
            if re.search(pattern, errors):
                return error(f"mbsync failed: {cause}.", hint=hint)
        if complaint:
            said = "".join(filter(str.isprintable, complaint[0])).rstrip(".")
            return ProtocolError(f"mbsync failed: {said}.", hint=hint)
        return ProtocolError(f"mbsync failed with status {status}.", hint=hint)
