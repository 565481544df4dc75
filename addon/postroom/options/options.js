const RECENT_MS = 15_000;

const stateLine = document.getElementById("state");
const switchBox = document.getElementById("switch");

function describe({ connections, wrongSecretAt }) {
  if (!switchBox.checked) {
    return ["trouble", "Switched off. Every request from postroom is refused."];
  }
  if (connections) {
    const processes = connections === 1 ? "process" : "processes";
    return ["connected", `Connected to ${connections} postroom ${processes}.`];
  }
  if (Date.now() - wrongSecretAt < RECENT_MS) {
    return ["trouble", "postroom has another secret. Run “postroom thunderbird install” again."];
  }
  return ["", "Ready. postroom connects when it has something to do."];
}

async function show() {
  const [kind, text] = describe(await messenger.runtime.sendMessage("state"));
  stateLine.className = kind;
  if (stateLine.textContent !== text) {
    stateLine.textContent = text;
  }
}

switchBox.checked = (await messenger.storage.local.get({ switchedOn: true })).switchedOn;
switchBox.addEventListener("change", async () => {
  await messenger.storage.local.set({ switchedOn: switchBox.checked });
  await show();
});
setInterval(show, 1000);
await show();
