// Finds each postroom process on loopback, and serves its calls. Nothing here listens.

import { answer } from "./calls.js";
import { Channel, NONCE_BYTES, deriveKey } from "./channel.js";
import pairing from "../pairing.js";

const TICK_MS = 400;
const TICKS_PER_SWEEP = 8;
const HANDSHAKE_MS = 10_000;
const STRANGER_PAUSE_MS = 3000;
const WRONG_SECRET = 4001;

const taken = new Set();
export const state = { connections: 0, wrongSecretAt: 0 };

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// After a WebSocket fails, Gecko delays the next by up to a minute. A fetch has no such penalty.
async function isListening(port) {
  try {
    await fetch(`http://127.0.0.1:${port}/`, {
      cache: "no-store",
      credentials: "omit",
      redirect: "error",
      signal: AbortSignal.timeout(1000),
    });
    return true;
  } catch {
    return false;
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
  taken.add(port);
  const socket = new WebSocket(`ws://127.0.0.1:${port}/`);
  const patience = setTimeout(() => socket.close(), HANDSHAKE_MS);
  const channel = await shakeHands(socket, port).catch(() => null);
  clearTimeout(patience);
  if (channel) {
    await serve(channel, checkSwitch);
  }
  socket.close();
  await sleep(channel ? 0 : STRANGER_PAUSE_MS);
  taken.delete(port);
}

/** `checkSwitch` runs before each call, and throws a Refusal if postroom is cut off. */
export async function run(checkSwitch) {
  for (let tick = 0; ; tick += 1) {
    // A new process takes the lowest free port, so most ticks can stop at the first silent one.
    for (const port of pairing.ports.filter((each) => !taken.has(each))) {
      if (await isListening(port)) {
        connect(port, checkSwitch);
      } else if (tick % TICKS_PER_SWEEP) {
        break;
      }
    }
    await sleep(TICK_MS);
  }
}
