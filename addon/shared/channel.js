// Messages sealed with a key that holds for one connection. The other half is channel.py.

const RECORD_BYTES = 1 << 20;
const MESSAGE_BYTES = 256 << 20;
const FROM_POSTROOM = 0;
const FROM_ADDON = 1;

export const NONCE_BYTES = 32;

export async function deriveKey(secret, port, ownNonce, theirNonce) {
  const encoder = new TextEncoder();
  const hmac = { name: "HMAC", hash: "SHA-256" };
  const signer = await crypto.subtle.importKey("raw", encoder.encode(secret), hmac, false, ["sign"]);
  const context = new Blob([`postroom link ${port} `, ownNonce, theirNonce]);
  const key = await crypto.subtle.sign(hmac, signer, await context.arrayBuffer());
  return crypto.subtle.importKey("raw", key, "AES-GCM", false, ["encrypt", "decrypt"]);
}

// A record opens only in its own direction and place, so none can be replayed or reflected.
function cipher(direction, count) {
  const iv = new DataView(new ArrayBuffer(12));
  iv.setUint32(0, direction);
  iv.setBigUint64(4, BigInt(count));
  return { name: "AES-GCM", iv };
}

export class Channel {
  #key;
  #socket;
  #nextRecord;
  #sent = 0;
  #received = 0;
  #sending = Promise.resolve();

  constructor(key, socket, nextRecord) {
    this.#key = key;
    this.#socket = socket;
    this.#nextRecord = nextRecord;
  }

  /** Returns false, having sent nothing, if the text is too large. */
  send(text) {
    const bytes = new TextEncoder().encode(text);
    if (bytes.length > MESSAGE_BYTES) {
      return false;
    }
    this.#sending = this.#sending.then(() => this.#write(bytes)).catch(() => this.#socket.close());
    return true;
  }

  // A record that is not full ends its message.
  async #write(bytes) {
    for (let start = 0; start <= bytes.length; start += RECORD_BYTES) {
      const piece = bytes.slice(start, start + RECORD_BYTES);
      const record = await crypto.subtle.encrypt(cipher(FROM_ADDON, this.#sent++), this.#key, piece);
      this.#socket.send(record);
    }
  }

  async receive() {
    const decoder = new TextDecoder();
    let text = "";
    for (let size = 0; size <= MESSAGE_BYTES; size += RECORD_BYTES) {
      const record = await this.#nextRecord();
      const place = cipher(FROM_POSTROOM, this.#received++);
      const piece = await crypto.subtle.decrypt(place, this.#key, record);
      const isLast = piece.byteLength < RECORD_BYTES;
      text += decoder.decode(piece, { stream: !isLast });
      if (isLast) {
        return JSON.parse(text);
      }
    }
    throw new Error("The message is too large");
  }
}
