"use strict";

// Experiment scripts share one global scope, so each keeps its names inside a block.
{
  const { MailServices } = ChromeUtils.importESModule("resource:///modules/MailServices.sys.mjs");
  const { setTimeout } = ChromeUtils.importESModule("resource://gre/modules/Timer.sys.mjs");
  // Filing can wait on a dialog, and the mail has left by then.
  const FILING_MS = 5000;

  const temporaryFile = async (text) => {
    const file = Services.dirsvc.get("TmpD", Ci.nsIFile);
    file.append("postroom.eml");
    file.createUnique(Ci.nsIFile.NORMAL_FILE_TYPE, 0o600);
    await IOUtils.writeUTF8(file.path, text);
    return file;
  };

  // Resolves to whether the server took it.
  const deliver = (identity, account, fields, file) =>
    new Promise((resolve) => {
      let hasLeft = false;
      const listener = {
        QueryInterface: ChromeUtils.generateQI(["nsIMsgSendListener"]),
        onStartSending() {},
        onSendProgress() {},
        onStatus() {},
        onGetDraftFolderURI() {},
        onTransportSecurityError() {},
        onSendNotPerformed: () => resolve(false),
        onStopSending(messageId, status) {
          hasLeft = Components.isSuccessCode(status);
          if (hasLeft) {
            setTimeout(() => resolve(true), FILING_MS);
          } else {
            resolve(false);
          }
        },
      };
      const sender = Cc["@mozilla.org/messengercompose/send;1"].createInstance(Ci.nsIMsgSend);
      const [removeFile, isDigest, now] = [true, false, Ci.nsIMsgSend.nsMsgDeliverNow];
      const end = () => resolve(hasLeft);
      // Older versions take one more argument before the password.
      const rest = [null, listener, null, null];
      sender
        .sendMessageFile(identity, account, fields, file, removeFile, isDigest, now, ...rest)
        ?.then(() => hasLeft && end(), end);
    });

  const obstacle = (identity) => {
    if (!identity || !MailServices.outgoingServer.getServerByIdentity(identity)) {
      return ["not_found", "Thunderbird has no such identity, or no outgoing server for it."];
    }
    if (identity.encryptionPolicy) {
      return ["permission_denied", `Thunderbird encrypts mail from ${identity.email}.`];
    }
    return Services.io.offline ? ["connection_failed", "Thunderbird is working offline."] : null;
  };

  const check = async ({ identityId }) =>
    obstacle(MailServices.accounts.allIdentities.find(({ key }) => key === identityId));

  const send = async ({ account, identityId, envelope, text }) => {
    const fields = Cc["@mozilla.org/messengercompose/composefields;1"].createInstance(
      Ci.nsIMsgCompFields,
    );
    Object.assign(fields, envelope);
    const identity = MailServices.accounts.getIdentity(identityId);
    const file = await temporaryFile(text);
    let hasLeft = false;
    try {
      hasLeft = await deliver(identity, account, fields, file);
    } finally {
      if (!hasLeft) {
        await IOUtils.remove(file.path).catch(console.error);
      }
    }
    return hasLeft;
  };

  const markOriginal = async ({ uri, messageId, forwarded }) => {
    const folder = MailServices.folderLookup.getFolderForURL(uri);
    const header = folder?.msgDatabase.getMsgHdrForMessageID(messageId);
    if (header) {
      const { nsMsgDispositionState_Forwarded, nsMsgDispositionState_Replied } = Ci.nsIMsgFolder;
      const state = forwarded ? nsMsgDispositionState_Forwarded : nsMsgDispositionState_Replied;
      folder.addMessageDispositionState(header, state);
      // postroom reads the summary file.
      folder.msgDatabase.commit(Ci.nsMsgDBCommitType.kLargeCommit);
    }
    return Boolean(header);
  };

  this.postroomSending = class extends ExtensionCommon.ExtensionAPI {
    getAPI() {
      return { postroomSending: { check, send, markOriginal } };
    }
  };
}
