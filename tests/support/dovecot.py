"""A private, real Dovecot on loopback, for root or an ordinary user."""

import grp
import itertools
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import trustme
from imapclient import IMAPClient

from postroom.config.settings import Endpoint
from tests.support.environment import free_port, program

HOST = "127.0.0.1"
SPECIAL_USE = ("Sent", "Drafts", "Trash", "Junk", "Archive")

_CONFIG = """
{versioned}
protocols = imap
listen = 127.0.0.1
base_dir = {root}/run
state_dir = {root}/state
log_path = {root}/log
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
first_valid_gid = 1
mail_fsync = never
mail_max_userip_connections = 100
auth_mechanisms = {mechanisms}
auth_failure_delay = 0
ssl = {ssl}
service imap {{
  {reused}
}}
service imap-login {{
  {reused}
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
namespace inbox {{
  inbox = yes
  separator = {separator}
  prefix = {prefix}
{mailboxes}
}}
{extra}
"""

# One password file per user, because Dovecot rereads a changed one only once a second.
_FOR_2_3 = """
disable_plaintext_auth = no
ssl_cert = <{root}/server.pem
ssl_key = <{root}/server.pem
mail_location = maildir:~/Maildir
mail_plugins = quota
protocol imap {{
  mail_plugins = quota imap_quota
}}
plugin {{
  quota = count:User quota
  quota_vsizes = yes
  quota_rule = *:storage=10G
}}
passdb {{
  driver = passwd-file
  args = {root}/users/%n
}}
userdb {{
  driver = static
  args = uid={uid} gid={gid} home={root}/mail/%n
}}
"""

_FOR_2_4 = """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
auth_allow_cleartext = yes
ssl_server_cert_file = {root}/server.pem
ssl_server_key_file = {root}/server.pem
mail_driver = maildir
mail_home = {root}/mail/%{{user | username}}
mail_path = ~/Maildir
mail_uid = {uid}
mail_gid = {gid}
mail_plugins = quota
protocol imap {{
  mail_plugins = quota imap_quota
}}
quota "User quota" {{
  storage_size = 10G
}}
passdb passwd-file {{
  passwd_file_path = {root}/users/%{{user | username}}
}}
"""


class Dovecot:
    """`port` offers STARTTLS and `tls_port` TLS, certified for localhost and 127.0.0.1.

    `capabilities` replaces what it announces. As a context manager it starts, and
    afterwards stops and removes its files.
    """

    def __init__(
        self,
        *,
        capabilities=None,
        separator="/",
        prefix="",
        special_use=SPECIAL_USE,
        tls=True,
        mechanisms="plain login",
        extra="",
        first_user=1,
    ):
        # Not pytest's folder: it is closed to other users, and too long for a socket's name.
        self.root = Path(tempfile.mkdtemp(prefix="dovecot-"))
        self.root.chmod(0o755)
        self.port, self.tls_port = free_port(), free_port()
        self.ca_file = self.root / "ca.pem"
        self._serial = itertools.count(first_user)
        self._process = None
        # Dovecot refuses to touch mail as root.
        self._owner = pwd.getpwuid(os.geteuid()) if os.geteuid() else pwd.getpwnam("nobody")
        for name in ("users", "mail"):
            (self.root / name).mkdir()
            self.own(self.root / name)
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        certificate = authority.issue_cert("localhost", HOST)
        certificate.private_key_and_cert_chain_pem.write_to_path(self.root / "server.pem")
        version = subprocess.check_output([program("dovecot"), "--version"], text=True)
        versioned = _FOR_2_3 if version.startswith("2.3") else _FOR_2_4
        self._quota_setting = (
            "quota_rule=*:storage" if versioned is _FOR_2_3 else "quota_storage_size"
        )
        if capabilities:
            extra += f"\nimap_capability = {capabilities}"
        config = _CONFIG.format(
            versioned=versioned.format(
                root=self.root, uid=self._owner.pw_uid, gid=self._owner.pw_gid
            ),
            # Otherwise each connection starts two processes.
            reused="service_count = 0" if versioned is _FOR_2_3 else "",
            root=self.root,
            user=self._owner.pw_name,
            group=grp.getgrgid(self._owner.pw_gid).gr_name,
            port=self.port,
            tls_port=self.tls_port if tls else 0,
            ssl="yes" if tls else "no",
            mechanisms=mechanisms,
            separator=separator,
            prefix=prefix,
            mailboxes="\n".join(
                f"mailbox {name} {{\nauto = subscribe\nspecial_use = \\{name}\n}}"
                for name in special_use
            ),
            extra=extra,
        )
        (self.root / "dovecot.conf").write_text(config)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.root, ignore_errors=True)

    def start(self):
        with open(self.root / "log", "ab") as log:
            self._process = subprocess.Popen(
                [program("dovecot"), "-F", "-c", self.root / "dovecot.conf"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + 30
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                with socket.create_connection((HOST, self.port), timeout=10) as probe:
                    if probe.recv(100).startswith(b"* OK"):
                        return
            except OSError:
                pass
            time.sleep(0.02)
        self.stop()
        raise RuntimeError(f"Dovecot did not start:\n{self.log()}")

    def stop(self):
        """Ends open sessions too. `start` brings it back with the same ports and mail."""
        if not self._process:
            return
        # Left to itself, Dovecot lets sessions linger for seconds.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process = None
        deadline = time.monotonic() + 10
        while _is_listening(self.port) and time.monotonic() < deadline:
            time.sleep(0.02)
        shutil.rmtree(self.root / "run", ignore_errors=True)

    @property
    def pid(self):
        return self._process.pid

    def log(self):
        return (self.root / "log").read_text(errors="replace")

    def own(self, path):
        """Hand a file to the user that Dovecot runs as."""
        os.chown(path, self._owner.pw_uid, self._owner.pw_gid)

    def new_user(self, password="correct-horse-7", quota=None, name=None):
        """`quota` is in bytes, of which Dovecot counts whole kilobytes."""
        name = name or f"ada{next(self._serial)}"
        user = f"{name}@example.org"
        secret = password.encode().hex()
        fields = f"userdb_{self._quota_setting}={quota}B" if quota else ""
        (self.root / "users" / name).write_text(f"{user}:{{PLAIN.HEX}}{secret}::::::{fields}\n")
        self.own(self.root / "users" / name)
        return Mailbox(self, user, password, self.root / "mail" / name / "Maildir")


@dataclass
class Mailbox:
    """One user's mail, which no other test sees. `user` is also the address."""

    server: Dovecot
    user: str
    password: str
    maildir: Path

    def client(self):
        """Another mail client, logged in. Use it in a `with`."""
        client = IMAPClient(HOST, self.server.port, ssl=False, timeout=30)
        client.plain_login(self.user, self.password)
        return client

    def deliver(self, folder, raw, flags=(), arrived=None):
        """Append a message, making the folder if need be. Returns its UID."""
        return self.deliver_all(folder, [raw], flags, arrived)[0]

    def deliver_all(self, folder, messages, flags=(), arrived=None):
        with self.client() as client:
            client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not client.folder_exists(folder):
                client.create_folder(folder)
            replies = [client.append(folder, raw, flags, arrived) for raw in messages]
        return [int(reply.split(b"]")[0].split()[-1]) for reply in replies]

    def endpoint(self, security="none", **changes):
        port = self.server.tls_port if security == "tls" else self.server.port
        fields = {"host": HOST, "port": port, "ca_file": self.server.ca_file, **changes}
        return Endpoint(security=security, **fields)

    def account_toml(self, name="work", security="none", port=None):
        """A table for postroom's configuration. Further keys can be appended."""
        imap = f'host = "{HOST}", port = {port or self.endpoint(security).port}'
        imap += f', security = "{security}"'
        if security != "none":
            imap += f', ca_file = "{self.server.ca_file}"'
        return (
            f"[accounts.{name}]\n"
            f'email = "{self.user}"\n'
            f"password = {json.dumps(self.password, ensure_ascii=False)}\n"
            f"imap = {{ {imap} }}\n"
        )


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
