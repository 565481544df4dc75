"use strict";

// Experiment scripts share one global scope, so each keeps its names inside a block.
{
  const { MailServices } = ChromeUtils.importESModule("resource:///modules/MailServices.sys.mjs");
  const { setTimeout, clearTimeout } = ChromeUtils.importESModule(
    "resource://gre/modules/Timer.sys.mjs",
  );
  const { Inbox, Virtual, ImapNoselect } = Ci.nsMsgFolderFlags;
  const ONE_FOLDER_MS = 40_000;
  const BUSY_PAUSE_MS = 200;
  const [BUSY, LATE] = ["it is busy", "time ran out"];

  // Each of these resolves to why it failed, or to "".
  const attempt = (folder, deadline) =>
    new Promise((resolve) => {
      const timer = setTimeout(() => resolve(LATE), deadline - Date.now());
      const end = (why) => {
        clearTimeout(timer);
        resolve(why);
      };
      const failed = "the server failed or is out of reach";
      const isImap = folder.server.type === "imap";
      const listener = {
        OnStartRunningUrl() {},
        // Without a URL, no update ran: another one was under way.
        OnStopRunningUrl: (url, status) =>
          end(isImap && !url ? BUSY : Components.isSuccessCode(status) ? "" : failed),
      };
      try {
        if (isImap) {
          folder.QueryInterface(Ci.nsIMsgImapMailFolder).updateFolderWithListener(null, listener);
        } else {
          folder.server.getNewMessages(folder, null, listener);
        }
      } catch {
        end(failed);
      }
    });

  const update = async (folder, deadline) => {
    if (Services.io.offline || folder.server.passwordPromptRequired) {
      return Services.io.offline ? "it is offline" : "it would ask for the password";
    }
    while (Date.now() < deadline) {
      const why = await attempt(folder, deadline);
      if (why !== BUSY) {
        // postroom reads the summary file.
        folder.msgDatabase.commit(Ci.nsMsgDBCommitType.kLargeCommit);
        return why;
      }
      await new Promise((resolve) => setTimeout(resolve, BUSY_PAUSE_MS));
    }
    return LATE;
  };

  const foldersOf = (server) => {
    const inbox = server.rootMsgFolder.getFolderWithFlags(Inbox);
    if (server.type !== "imap") {
      return inbox?.server === server ? [inbox] : [];
    }
    const selectable = server.rootFolder.descendants.filter(
      (folder) => !(folder.flags & (Virtual | ImapNoselect)),
    );
    return selectable.sort((a, b) => (b === inbox) - (a === inbox));
  };

  const check = async ({ account, seconds }) => {
    const deadline = Date.now() + seconds * 1000;
    let first = "";
    for (const folder of foldersOf(MailServices.accounts.getAccount(account).incomingServer)) {
      const why = await update(folder, deadline).catch(String);
      first ||= why;
    }
    return first;
  };

  const refresh = async ({ uri }) => {
    const folder = MailServices.folderLookup.getFolderForURL(uri);
    const why = folder ? await update(folder, Date.now() + ONE_FOLDER_MS) : "it is unknown";
    if (why) {
      throw new ExtensionUtils.ExtensionError(`The folder was not refreshed: ${why}`);
    }
  };

  this.postroomFolders = class extends ExtensionCommon.ExtensionAPI {
    getAPI() {
      return { postroomFolders: { check, refresh } };
    }
  };
}
