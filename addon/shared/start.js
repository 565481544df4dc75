// Loaded last, when every call is defined. The main add-on holds the switch for both.

import { Refusal, define } from "./calls.js";
import { run, state } from "./link.js";
import pairing from "../pairing.js";

const { runtime } = messenger;
const isMain = runtime.id === pairing.ids.postroom;

async function isSwitchedOn() {
  return (await messenger.storage.local.get({ switchedOn: true })).switchedOn;
}

// At start-up the main add-on may be a moment behind.
async function askMain() {
  for (let attempt = 0; attempt < 20; attempt += 1) {
    const isOn = await runtime.sendMessage(pairing.ids.postroom, "switch").catch(() => null);
    if (typeof isOn === "boolean") {
      return isOn;
    }
    await new Promise((resolve) => setTimeout(resolve, 200));
  }
  throw new Refusal("main_missing", "");
}

async function checkSwitch() {
  if (!(await (isMain ? isSwitchedOn() : askMain()))) {
    throw new Refusal("switched_off", "");
  }
}

if (isMain) {
  runtime.onMessage.addListener((asked) => (asked === "state" ? Promise.resolve(state) : false));
  runtime.onMessageExternal.addListener((asked, sender) =>
    sender.id === pairing.ids.experiment ? isSwitchedOn() : false,
  );
}

define("link.about", async () => ({ thunderbird: (await runtime.getBrowserInfo()).version }));

run(checkSwitch);
