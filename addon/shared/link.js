// Finds each postroom process on loopback, and serves its calls. Nothing here listens.

import { answer } from "./calls.js";
import { Channel, NONCE_BYTES, deriveKey } from "./channel.js";
import pairing from "../pairing.js";

const TICK_MS = 750;
// Commands come in bursts, so after one has left the next is looked for more often.
const EAGER_TICK_MS = 200;
const EAGER_FOR_MS = 10_000;
const HANDSHAKE_MS = 10_000;
const STRANGER_PAUSE_MS = 3000;
const WRONG_SECRET = 4001;

const taken = new Set();
let hasGap = false;
let lastLeftAt = -Infinity;
export const state = { connections: 0, wrongSecretAt: 0 };

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// After a WebSocket fails, Gecko delays the next by up to a minute. A fetch has no such penalty.
async function probe(port) {
  try {
    const response = await fetch(`http://127.0.0.1:${port}/`, {
      cache: "no-store",
      credentials: "omit",
      redirect: "manual",
      signal: AbortSignal.timeout(1000),
    });
    response.body?.cancel().catch(() => {});
    return response.headers.get("Server") === "postroom" ? "postroom" : "stranger";
  } catch (fault) {
    return fault.name === "TimeoutError" ? "stranger" : "nobody";
  }
}

function recordsOf(socket) {
  const reader = new ReadableStream({
    start(queue) {
      socket.onmessage = (event) => queue.enqueue(event.data);
      socket.onclose = () => queue.error(new Error("The connection has closed"));
    },
  }).getReader();
  return async () => (await reader.read()).value;
}

// postroom proves itself first, so a stranger on the port gets random bytes and no more.
async function shakeHands(socket, port) {
  const nonce = crypto.getRandomValues(new Uint8Array(NONCE_BYTES));
  const nextRecord = recordsOf(socket);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => socket.send(nonce);
  const key = await deriveKey(pairing.secret, port, nonce, await nextRecord());
  const channel = new Channel(key, socket, nextRecord);
  try {
    await channel.receive();
  } catch (fault) {
    if (fault.name === "OperationError") {
      state.wrongSecretAt = Date.now();
      socket.close(WRONG_SECRET);
    }
    throw fault;
  }
  channel.send(JSON.stringify({ build: pairing.build }));
  return channel;
}

async function serve(channel, checkSwitch) {
  state.connections += 1;
  try {
    for (;;) {
      const call = await channel.receive();
      answer(call, checkSwitch).then((text) => {
        if (!channel.send(text)) {
          const error = { code: "limit_exceeded", message: "Thunderbird's answer is too large." };
          channel.send(JSON.stringify({ id: call.id, error }));
        }
      });
    }
  } catch {
    state.connections -= 1;
  }
}

async function connect(port, checkSwitch) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}/`);
  const patience = setTimeout(() => socket.close(), HANDSHAKE_MS);
  const channel = await shakeHands(socket, port).catch(() => null);
  clearTimeout(patience);
  if (channel) {
    await serve(channel, checkSwitch);
  }
  socket.close();
  return Boolean(channel);
}

async function attend(port, found, checkSwitch) {
  taken.add(port);
  const wasServed = found === "postroom" && (await connect(port, checkSwitch).catch(() => false));
  await sleep(wasServed ? 0 : STRANGER_PAUSE_MS);
  taken.delete(port);
  if (wasServed) {
    hasGap = true;
    lastLeftAt = performance.now();
  }
}

// Probes cost CPU all day. A new process takes the lowest free port, so it is behind a silent one
// only after another has left, or where some program that speaks no HTTP holds a port.
function silentPortsToTry(tick) {
  if (hasGap || tick % 80 === 0) {
    hasGap = false;
    return Infinity;
  }
  return tick % 8 === 0 ? 3 : 1;
}

/** `checkSwitch` runs before each call, and throws a Refusal if postroom is cut off. */
export async function run(checkSwitch) {
  for (let tick = 0; ; tick += 1) {
    let tries = silentPortsToTry(tick);
    for (const port of pairing.ports.filter((each) => !taken.has(each))) {
      const found = await probe(port);
      if (found !== "nobody") {
        attend(port, found, checkSwitch);
      } else if (--tries === 0) {
        break;
      }
    }
    await sleep(performance.now() - lastLeftAt < EAGER_FOR_MS ? EAGER_TICK_MS : TICK_MS);
  }
}
