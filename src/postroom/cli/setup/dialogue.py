"""Asks for a new account's servers and its secret, and tries them until they work."""

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any, cast
from urllib.parse import urlsplit

from postroom.admin.setup import NewAccount, try_imap
from postroom.cli.terminal import ask, ask_secret, ask_until, confirm, say, warn
from postroom.config.providers import PROVIDERS, Provider, provider_for
from postroom.config.settings import Endpoint, Security
from postroom.config.values import VARIABLE_PATTERN
from postroom.model.errors import AuthFailed, InvalidArgument, PostroomError, TlsFailed
from postroom.model.wording import counted
from postroom.sources.autoconfig import Servers, look_up, of_provider
from postroom.sources.network import address_of
from postroom.sources.oauth.sign_in import sign_in, sign_out
from postroom.sources.smtp.login import try_smtp

_PORTS = {
    "imap": {"tls": 993, "starttls": 143, "none": 143},
    "smtp": {"tls": 465, "starttls": 587, "none": 25},
}
_STARTTLS_PORTS = (25, 143, 587, 1025, 1143)
_SECURITY = {"tls": "TLS", "starttls": "STARTTLS", "none": "not encrypted"}
_NO_SMTP = "off"
_GIVEN_TOKENS = {"refresh_token", "access_token", "access_token_command", "msal_cache"}
_MOST_BYTES = 65_536


def choose_servers(address: str, options: argparse.Namespace, is_asking: bool) -> Servers:
    domain = address.rpartition("@")[2]
    smtp = read_smtp(options.smtp) if options.smtp else None
    provider = PROVIDERS.get(options.provider)
    found: Servers | None
    is_looked_up = False
    if options.imap:
        imap = read_server("imap", options.imap)
        provider = provider or provider_for(imap.host)
        found = Servers(imap, provider.smtp if provider else None, "your flags", provider)
    elif provider := provider or provider_for(domain):
        found = of_provider(provider)
    else:
        say(f"Looking up the servers of {domain}...", "dim")
        found, is_looked_up = look_up(address), True
    if not found:
        if not is_asking:
            raise InvalidArgument(
                f"No mail servers were found for {domain}.",
                hint="Check the address, or give --imap and --smtp, or --provider.",
            )
        say(f"None were found. The help pages of {domain}'s mail provider name them.")
        return ask_servers(address, Servers(Endpoint("", 0), smtp, "", user=options.user or ""))
    if options.smtp:
        found = found._replace(smtp=smtp, smtp_user="")
    if options.user:
        found = found._replace(user=options.user, smtp_user="")
    _show(found, address)
    if options.yes or options.imap or not (is_asking or is_looked_up):
        return found
    if not is_asking:
        raise InvalidArgument(
            "Those servers were looked up, and no password goes to them unconfirmed.",
            hint="If they are right, add --yes.",
        )
    return found if confirm("Log in to these servers?", True) else ask_servers(address, found)


def ask_servers(address: str, last: Servers) -> Servers:
    say(
        "Give each as HOST or HOST:PORT. Put tls:// or starttls:// first for an unusual port.",
        "dim",
    )
    imap = ask_until("IMAP server", lambda text: read_server("imap", text), spelled(last.imap))
    smtp = ask_until(
        f"SMTP server (or {_NO_SMTP}, not to send)",
        read_smtp,
        spelled(last.smtp) if last.smtp else "",
    )
    user = ask_until("Login name", str, last.user or address)
    provider = last.provider if imap.host == last.imap.host else provider_for(imap.host)
    servers = Servers(imap, smtp, "your answers", provider, "" if user == address else user)
    _show(servers, address)
    return servers


def _show(servers: Servers, address: str) -> None:
    say(f"\nServers, from {servers.origin}:")
    for label, endpoint, user in (
        ("Read (IMAP)", servers.imap, servers.user),
        ("Send (SMTP)", servers.smtp, servers.smtp_user or servers.user),
    ):
        if endpoint:
            how = f"{_SECURITY[endpoint.security]}, as {user or address}"
            say(f"  {label}  {address_of(endpoint)}  ({how})", "bold")
        else:
            say(f"  {label}  none, so this account will not send")
    provider = servers.provider
    if provider and servers.imap.host == provider.imap.host:
        for label, url in (("Calendars  ", provider.caldav), ("Contacts   ", provider.carddav)):
            if url:
                only = "  (only with OAuth)" if provider.dav_needs_oauth else ""
                say(f"  {label}  {urlsplit(url).hostname}{only}", "bold")


def spelled(endpoint: Endpoint) -> str:
    return f"{endpoint.security}://{address_of(endpoint)}" if endpoint.host else ""


def read_smtp(text: str) -> Endpoint | None:
    return None if text.strip().lower() == _NO_SMTP else read_server("smtp", text)


def read_server(kind: str, text: str) -> Endpoint:
    fault = InvalidArgument(
        f"That is not an {kind.upper()} server.",
        hint=f"Write {kind}.example.org, or starttls://{kind}.example.org:"
        f"{_PORTS[kind]['starttls']}.",
    )
    scheme, _, rest = text.strip().lower().rpartition("://")
    scheme = {f"{kind}s": "tls", "ssl": "tls", kind: "starttls"}.get(scheme, scheme)
    try:
        url = urlsplit(f"//{rest}")
        host, port = url.hostname, url.port
    except ValueError:
        raise fault from None
    if not host or port == 0 or scheme not in ("", *_SECURITY):
        raise fault
    if not re.fullmatch(r"[\w.:\[\]-]+/?", rest):
        raise fault
    security = cast(Security, scheme or ("starttls" if port in _STARTTLS_PORTS else "tls"))
    return Endpoint(host, port or _PORTS[kind][security], security)


def secret_keys(options: argparse.Namespace) -> dict[str, Any]:
    """Return the account's settings that the password and OAuth flags stand for."""
    if options.password_env is not None:
        if not re.fullmatch(VARIABLE_PATTERN, reference := f"${{{options.password_env}}}"):
            raise InvalidArgument("--password-env takes the name of a variable, without a $.")
        return {"password": reference}
    if options.password_command:
        return {"password_command": options.password_command}
    oauth: dict[str, Any] = {}
    for key, equals, value in (pair.partition("=") for pair in options.oauth or ()):
        if not equals:
            raise InvalidArgument("--oauth takes KEY=VALUE, as in client_id=ID.")
        if key.endswith("_token") and not re.fullmatch(VARIABLE_PATTERN, value):
            raise InvalidArgument(
                "Other programs can read a command's arguments, so none may hold a token.",
                hint=f"Name a variable: --oauth '{key}=${{VARIABLE}}'",
            )
        if key in ("ca_file", "msal_cache"):
            value = str(absolute(value))
        oauth[key] = value.split() if key == "scopes" else value
    return {"oauth": oauth} if oauth else {}


def absolute(path: str) -> Path:
    return Path(path.strip("'\"")).expanduser().absolute()


def get_password(provider: Provider | None, options: argparse.Namespace, is_asking: bool) -> str:
    if options.password_stdin and not sys.stdin.isatty():
        data = sys.stdin.buffer.read(_MOST_BYTES)
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError:
            raise InvalidArgument("The password on standard input is not UTF-8.") from None
        if password := re.split(r"[\r\n]", text)[0]:
            return password
        raise InvalidArgument("Standard input has no password on its first line.")
    advice = provider.password_help if provider else ""
    if not is_asking:
        raise InvalidArgument(
            f"A password is needed, and there is no terminal to ask at. {advice}".strip(),
            hint="Add --password-stdin, --password-env VARIABLE or --password-command COMMAND.",
        )
    usual = "With two-step sign-in, use an app password from your provider's security settings."
    say(f"\n{advice or usual}")
    if provider and provider.oauth:
        say("To use OAuth instead, run setup with --oauth client_id=ID.", "dim")
    while not (password := ask_secret("Password")):
        warn("Type the password, or press Ctrl-C to stop.")
    return password


def log_in(new: NewAccount, options: argparse.Namespace, is_asking: bool) -> None:
    """Returns once the servers have accepted `new`, which the owner may amend on the way."""
    is_signed_in = False
    while True:
        _complete(new, options, is_asking)
        account, stage = new.settings(), "sign-in"
        oauth = new.secret_keys.get("oauth")
        try:
            if oauth and not is_signed_in and _GIVEN_TOKENS.isdisjoint(oauth):
                say(f"Signed in. The tokens are in {sign_in(account, say, device=options.device)}.")
                is_signed_in = True
            stage = "IMAP"
            say(f"IMAP login works: {counted(try_imap(account), 'folder')}.")
            if new.servers.smtp:
                stage = "SMTP"
                try_smtp(account)
                say("SMTP login works. No mail was sent.")
            return
        except PostroomError as fault:
            if not is_asking:
                raise
            warn(f"{stage} failed. {fault.message}", "red")
            if stage == "SMTP" and confirm("Go on without sending?", False):
                new.servers = new.servers._replace(smtp=None, smtp_user="")
                return
            if not confirm("Try again?", True):
                raise KeyboardInterrupt from None
            if oauth and (stage == "sign-in" or isinstance(fault, AuthFailed)):
                is_signed_in = False
            _amend(new, fault)


def forget_tokens(new: NewAccount) -> None:
    if "oauth" in new.secret_keys:
        sign_out(new.settings())


def _complete(new: NewAccount, options: argparse.Namespace, is_asking: bool) -> None:
    """Ask for what the account still lacks: a certificate, a client id or a password."""
    provider = new.servers.provider
    if provider and provider.pins_certificate and not new.ca_file:
        where = "Bridge exports its certificate, cert.pem, under Advanced settings."
        if not is_asking:
            raise InvalidArgument(where, hint="Give that file with --ca-file.")
        say(where)
        new.ca_file = ask_until("Certificate file", _existing_file)
    if provider and not provider.takes_password and "oauth" not in new.secret_keys:
        how = f"{provider.password_help} Register an app of your own; docs/providers.md shows how."
        if not is_asking or new.secret_keys:
            raise InvalidArgument(how, hint="Then give its id with --oauth client_id=ID.")
        say(f"\n{how}")
        new.secret_keys = {"oauth": {"client_id": ask_until("The app's client id", _not_blank)}}
    if not (new.secret_keys or new.password):
        new.settings()  # raises any fault in them before a password is typed
        new.password = get_password(provider, options, is_asking)


def _amend(new: NewAccount, fault: PostroomError) -> None:
    """Ask again for whatever the fault suggests is wrong."""
    if isinstance(fault, TlsFailed) and "ca_file" in fault.hint:
        say("If the server has its own authority or a self-signed certificate, give that file.")
        if ca_file := ask_until("Certificate file (blank for none)", _optional_file):
            new.ca_file = ca_file
            return
    if isinstance(fault, AuthFailed) and (oauth := new.secret_keys.get("oauth")):
        if "client_id" in oauth:
            oauth["client_id"] = ask("The app's client id", oauth["client_id"])
    elif isinstance(fault, AuthFailed):
        user = ask("Login name", new.servers.user or new.address)
        new.servers = new.servers._replace(user="" if user == new.address else user)
        new.password = ""
    elif "oauth" not in new.secret_keys or confirm("Change the servers?", False):
        new.servers = ask_servers(new.address, new.servers)


def _not_blank(text: str) -> str:
    if not text:
        raise InvalidArgument("Type it, or press Ctrl-C to stop.")
    return text


def _existing_file(text: str) -> Path:
    if not (path := absolute(_not_blank(text))).is_file():
        raise InvalidArgument(f"There is no file {path}.")
    return path


def _optional_file(text: str) -> Path | None:
    return _existing_file(text) if text else None
