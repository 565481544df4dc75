"""Just enough of Marionette, Gecko's remote control, to run scripts with chrome rights."""

import itertools
import json
import socket
import threading

_SCRIPT = """
const args = [...arguments], done = args.pop();
const load = (path) => ChromeUtils.importESModule(path);
const { MailServices } = load("resource:///modules/MailServices.sys.mjs");
const { cal } = load("resource:///modules/calendar/calUtils.sys.mjs");
const { setTimeout } = load("resource://gre/modules/Timer.sys.mjs");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const until = async (condition) => {
  for (let round = 0; round < 1200; round++) {
    const value = await condition();
    if (value) return value;
    await sleep(50);
  }
  throw new Error(`it never happened: ${condition}`);
};
const finished = (start) => new Promise((resolve, reject) => {
  setTimeout(() => reject(new Error(`it never finished: ${start}`)), 60000);
  start({ OnStartRunningUrl() {}, OnStopRunningUrl: (url, status) => resolve(status) });
});
const imap = MailServices.accounts.getIncomingServer("server1");
const local = MailServices.accounts.localFoldersServer;
const folderAt = (server, path) => path.split("/").reduce(
  (parent, name) => parent?.subFolders.find((f) => f.name == name || f.URI.endsWith("/" + name)),
  server.rootFolder);
(async () => { BODY })().then(
  (value) => done({ value }), (fault) => done({ fault: `${fault}\\n${fault?.stack}` }));
"""


class Marionette:
    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=150)
        self._stream = self._socket.makefile("rb")
        self._ids = itertools.count(1)
        self._turn = threading.Lock()
        self._read()
        self.command("WebDriver:NewSession", unhandledPromptBehavior="ignore")
        self.command("Marionette:SetContext", value="chrome")
        self.command("WebDriver:SetTimeouts", script=120_000)

    def command(self, name, /, **parameters):
        data = json.dumps([0, next(self._ids), name, parameters]).encode()
        with self._turn:
            self._socket.sendall(b"%d:%s" % (len(data), data))
            _, _, error, result = self._read()
        if error:
            raise RuntimeError(f"{name}: {error['message']}")
        return result

    def run(self, body, *args):
        """Run the body of an async function, which sees `args` and the names in _SCRIPT."""
        script = _SCRIPT.replace("BODY", body + "\n")
        outcome = self.command(
            "WebDriver:ExecuteAsyncScript", script=script, args=args, sandbox="system"
        )["value"]
        if "fault" in outcome:
            raise RuntimeError(outcome["fault"])
        return outcome.get("value")

    def close(self):
        self._stream.close()
        self._socket.close()

    def _read(self):
        length = b""
        while (byte := self._stream.read(1)) != b":":
            if not byte:
                raise ConnectionError("Thunderbird has gone")
            length += byte
        return json.loads(self._stream.read(int(length)))
