// The allow-list: postroom can ask for nothing that a file in calls/ has not defined.

const handlers = new Map();

/** A failure that postroom reports under one of its own error codes, such as "not_found". */
export class Refusal extends Error {
  constructor(code, message, hint = "") {
    super(message);
    this.code = code;
    this.hint = hint;
  }
}

export function define(name, handler) {
  if (handlers.has(name)) {
    throw new Error(`${name} is defined twice`);
  }
  handlers.set(name, handler);
}

/** Run one call. Resolves to its answer as JSON, and never rejects. */
export async function answer({ id, name, args }, checkSwitch) {
  try {
    await checkSwitch();
    if (!handlers.has(name)) {
      throw new Refusal("unknown_call", name);
    }
    return JSON.stringify({ id, result: (await handlers.get(name)(args)) ?? null });
  } catch (fault) {
    const { code, hint } = fault instanceof Refusal ? fault : {};
    return JSON.stringify({ id, error: { code, hint, message: String(fault?.message ?? fault) } });
  }
}

Object.assign(globalThis, { define, Refusal });
