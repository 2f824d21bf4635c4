// Talking to the service.

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// An id may be an integer with more digits than a JavaScript number holds.
const idsAsText = (name, value, context) =>
  name === "item" && typeof value === "number" ? (context?.source ?? String(value)) : value;

export async function call(method, path, { query, body, signal } = {}) {
  const headers = { "content-type": "application/json" };
  const key = sessionStorage.getItem("key");
  if (key) headers["x-api-key"] = key;
  const url = `v1/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
  const response = await fetch(url, { method, headers, signal, body: body && JSON.stringify(body) });
  const reply = JSON.parse(await response.text(), idsAsText);
  if (!response.ok) throw new Refusal(response.status, reply.detail);
  return reply;
}

// Each call cancels the one before it, so that `show` never gets a reply to an older question.
export function latestOnly(ask, show) {
  let current;
  const latest = async (...question) => {
    current?.abort();
    const { signal } = (current = new AbortController());
    try {
      const reply = await ask(signal, ...question);
      if (!signal.aborted) show(reply);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  };
  return Object.assign(latest, { cancel: () => current?.abort() });
}

export const randomId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(6)), (byte) => byte.toString(16).padStart(2, "0")).join("");
