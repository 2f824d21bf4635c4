// The visitors of this browser, oldest first. They are in localStorage, which every tab shares.

import { call, userPath } from "./api.js";

const KEY = `visitor at ${location.pathname}`;

export const isVisitor = (user) => user.startsWith("visitor-");
export const visitors = () => (localStorage.getItem(KEY) ?? "").split("\n").filter(Boolean);
const keep = (users) => localStorage.setItem(KEY, users.join("\n"));

export function newVisitor() {
  const bytes = crypto.getRandomValues(new Uint8Array(6));
  return `visitor-${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

export function remember(user) {
  if (isVisitor(user)) keep([...new Set([...visitors(), user])]);
}

// The one before `user`, going round; or undefined if there is no other.
export function earlierVisitor(user) {
  const all = visitors();
  const earlier = all.at(Math.max(all.indexOf(user), 0) - 1);
  return earlier === user ? undefined : earlier;
}

// The newest that the service still knows. A demo forgets them when it stops.
export async function latestVisitor() {
  for (const visitor of visitors().reverse()) {
    const { seen, saved } = await call("GET", userPath(visitor));
    if (seen || saved) return visitor;
    keep(visitors().filter((other) => other !== visitor));
  }
}
