// Compose windows, each known by a name that postroom gives it. A window's text never goes back,
// since Thunderbird decrypts what it quotes.

const { compose, messages, storage, tabs, windows } = messenger;

const PREFIX = "window ";
const KEEP_MS = 30 * 86_400_000;
// A window that sends can be gone a moment before Thunderbird says how it went.
const VERDICT_MS = 30_000;
const MOST_ORIGINALS = 20;

// By name: {fate, at, tab, saved, tried, goneAt}. They outlive a restart; the windows do not.
const records = new Map();

function note(name, change) {
  const record = { ...records.get(name), ...change, at: Date.now() };
  records.set(name, record);
  return storage.local.set({ [PREFIX + name]: record });
}

// An attempt that failed may still have been delivered.
const onceClosed = ({ tried, saved }) => (tried ? "unknown" : saved ? "saved" : "closed");

const restored = (async () => {
  // If only the add-on was restarted, a window may live on unwatched.
  const maySurvive = (await tabs.query({ type: "messageCompose" })).length > 0;
  for (const [key, { tab, ...record }] of Object.entries(await storage.local.get())) {
    if (!key.startsWith(PREFIX)) {
      continue;
    }
    const name = key.slice(PREFIX.length);
    if (record.at < Date.now() - KEEP_MS) {
      await storage.local.remove(key);
      continue;
    }
    records.set(name, record);
    if (record.fate === "sending" || (record.fate === "open" && maySurvive)) {
      await note(name, { fate: "unknown" });
    } else if (tab && record.fate === "open") {
      await note(name, { fate: onceClosed(record) });
    }
  }
})();

function fateOf(name) {
  const { fate = "absent", goneAt } = records.get(name) ?? {};
  return fate === "sending" && goneAt < Date.now() - VERDICT_MS ? "unknown" : fate;
}

// Until its error is dismissed, Thunderbird holds back all other mail.
const isStuck = ({ fate, goneAt, at }) =>
  fate === "sending" && !goneAt && at < Date.now() - VERDICT_MS;

function follow(event, changeFor) {
  event.addListener(async (tab, info) => {
    const [name, record] = [...records].find(([, each]) => each.tab === (tab.id ?? tab)) ?? [];
    if (record) {
      await note(name, changeFor(record, info));
    }
  });
}

// By tab. Given any earlier, a word like "attached" makes Thunderbird stop and ask the owner.
const lastWords = new Map();
compose.onBeforeSend.addListener(({ id }) => {
  const details = lastWords.get(id);
  return lastWords.delete(id) ? { details } : undefined;
});

follow(compose.onBeforeSend, () => ({ fate: "sending" }));
follow(compose.onAfterSave, () => ({ saved: true }));
// Thunderbird can report success for mail that the server refused, but then with no Message-ID.
follow(compose.onAfterSend, ({ goneAt }, { error, mode, headerMessageId }) => {
  if (error || (mode === "sendNow" && !headerMessageId)) {
    const reachedServer = !error?.startsWith("Send aborted");
    return { fate: goneAt ? "unknown" : "open", ...(reachedServer && { tried: true }) };
  }
  return { fate: mode === "sendNow" ? "sent" : "queued" };
});
follow(tabs.onRemoved, (record) =>
  record.fate === "open" ? { fate: onceClosed(record) } : { goneAt: Date.now() },
);

// Thunderbird can mix up windows that open at the same time, such as two forwards of one mail.
let queue = restored;
function inTurn(work) {
  const result = queue.then(work);
  queue = result.catch(() => {});
  return result;
}

async function close(name) {
  if (fateOf(name) === "absent") {
    await note(name, { fate: "closed" });
  } else if (fateOf(name) === "open") {
    const { tab } = records.get(name);
    // What the owner has typed is not thrown away.
    const saved = (await compose.getComposeDetails(tab)).isModified;
    if (saved) {
      await compose.saveMessage(tab, { mode: "draft" });
    }
    if (fateOf(name) === "open") {
      await windows.remove((await tabs.get(tab)).windowId);
      if (fateOf(name) === "open") {
        await note(name, { fate: onceClosed({ saved, ...records.get(name) }) });
      }
    }
  }
  return fateOf(name);
}

function begin(original, forwards, start) {
  if (!original) {
    return compose.beginNew(start);
  }
  return forwards
    ? compose.beginForward(original, "forwardInline", start)
    : compose.beginReply(original, "replyToSender", start);
}

async function fill(tab, { details, text, html, above, files }, unseen) {
  // A forward brings its own, and among them links to files on disk or on the web.
  for (const { id } of await compose.listAttachments(tab)) {
    await compose.removeAttachment(tab, id);
  }
  for (const { name, type, content } of files) {
    const bytes = Uint8Array.from(atob(content), (character) => character.charCodeAt(0));
    await compose.addAttachment(tab, { file: new File([bytes], name, { type }), name });
  }
  const own = above ? (await compose.getComposeDetails(tab)).plainTextBody : "";
  const below = own.replace(/^\n+/, "").replace(/\n{3,}(?=-- \n)/, "\n\n");
  const plainTextBody = below ? `${text.trimEnd()}\n\n${below}` : text;
  const body = html ? { body: html, deliveryFormat: "both" } : { plainTextBody };
  if (unseen) {
    lastWords.set(tab, { subject: details.subject, ...body });
  }
  const words = unseen ? { subject: "" } : body;
  await compose.setComposeDetails(tab, { ...details, ...words, isModified: false });
}

define("compose.originals", async ({ messageId, withHeaders }) => {
  const page = await messages.query({ headerMessageId: messageId });
  const found = [];
  for (const { id } of page.messages.slice(0, MOST_ORIGINALS)) {
    const raw = withHeaders ? await messages.getRaw(id, { decrypt: false }).catch(() => "") : "";
    found.push({ id, headers: btoa(raw.split(/\r?\n\r?\n/, 1)[0]) });
  }
  return found;
});

// A number names another message after a restart.
async function checked({ id, messageId }) {
  if ((await messages.get(id)).headerMessageId !== messageId) {
    throw new Refusal("stale", "The message has moved meanwhile.", "Try again.");
  }
  return id;
}

define("compose.decrypt", async (original) =>
  btoa(await messages.getRaw(await checked(original), { decrypt: true })),
);

// One that is to go `unseen` takes the place of an earlier one that is not known to have sent.
define("compose.open", ({ name, unseen, original, forwards, identityId, ...contents }) =>
  inTurn(async () => {
    const earlier = unseen ? await close(name) : fateOf(name);
    if (unseen ? ["sending", "sent", "queued"].includes(earlier) : earlier !== "absent") {
      return { fate: earlier };
    }
    if (unseen && [...records.values()].some(isStuck)) {
      throw new Refusal(
        "connection_failed",
        "Thunderbird is stuck on an earlier mail, so this one was not sent.",
        "The owner can answer or close that window.",
      );
    }
    const start = { identityId, isPlainText: !contents.html };
    const tab = await begin(original && (await checked(original)), forwards, start);
    records.delete(name);
    await note(name, { fate: "open", tab: tab.id });
    try {
      await fill(tab.id, contents, unseen);
    } catch (fault) {
      await windows.remove(tab.windowId);
      throw fault;
    }
    const now = await compose.getComposeDetails(tab.id);
    return {
      fate: fateOf(name),
      identityId: now.identityId,
      recipients: [...now.to, ...now.cc, ...now.bcc, ...now.newsgroups],
      encrypts: Boolean(now.selectedEncryptionTechnology?.encryptBody),
    };
  }),
);

// `began` is false if Thunderbird would not even start, as when it is offline.
define("compose.send", async ({ name }) => {
  if (fateOf(name) !== "open") {
    return { began: true, fate: fateOf(name) };
  }
  try {
    const sent = await compose.sendMessage(records.get(name).tab, { mode: "sendNow" });
    if (!sent.headerMessageId) {
      throw new Error("The server did not take it");
    }
  } catch ({ message }) {
    return { began: !message.includes("not ready"), fate: fateOf(name), error: message };
  }
  await note(name, { fate: "sent" });
  return { began: true, fate: "sent" };
});

define("compose.fate", async ({ name }) => restored.then(() => fateOf(name)));

define("compose.close", ({ name }) => inTurn(() => close(name)));
