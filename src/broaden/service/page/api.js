// Talking to the service. Every path is relative, so that the page works under any prefix.

const PATIENCE = 10; // seconds

export class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
    this.isFinal = status === 422; // asking again would not help
  }
}

// An id may be an integer with more digits than a JavaScript number holds.
const idsAsText = (name, value, context) =>
  name === "item" && typeof value === "number" ? (context?.source ?? String(value)) : value;

// A header holds bytes, and the service compares the key's UTF-8.
const asBytes = (text) => String.fromCharCode(...new TextEncoder().encode(text.replace(/[\0\r\n]/g, "")));

export async function call(method, path, { query, body, signal, patience = PATIENCE } = {}) {
  const headers = { "content-type": "application/json" };
  const key = sessionStorage.getItem("key");
  if (key) headers["x-api-key"] = asBytes(key);
  const url = `v1/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;
  const late = AbortSignal.timeout(1000 * patience);
  const either = AbortSignal.any([late, signal ?? late]);
  let response, text;
  try {
    response = await fetch(url, { method, headers, signal: either, body: body && JSON.stringify(body) });
    text = await response.text();
  } catch {
    throw new Refusal(0, late.aborted ? `no answer came in ${patience} seconds` : "the service cannot be reached");
  }
  const isOurs = response.headers.get("content-type")?.includes("json"); // a proxy answers in HTML
  const reply = isOurs ? JSON.parse(text, idsAsText) : {};
  if (response.ok && isOurs) return reply;
  throw new Refusal(response.status, reply.detail ?? `the service cannot be reached (HTTP ${response.status})`);
}

// Each call cancels the one before it, so that `show` never gets a reply to an older question.
export function latestOnly(ask, show) {
  let current;
  return async (...question) => {
    current?.abort();
    const { signal } = (current = new AbortController());
    try {
      const reply = await ask(signal, ...question);
      if (!signal.aborted) show(reply);
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  };
}

export const userPath = (user) => `users/${encodeURIComponent(user)}`;
