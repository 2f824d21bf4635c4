// Everything that the page writes to the store. Changes are sent one at a time, in the order in which they were
// asked for. One that fails holds up the rest until it is tried again or given up, so none is lost or overtaken.

import { call, userPath } from "./api.js";
import { counted, nameOf } from "./dom.js";
import { describe } from "./profile.js";
import { report, showDone, withdraw } from "./toasts.js";
import { remember } from "./visitors.js";

const waiting = []; // the first is being sent, or has failed
let done = []; // what can be undone, the latest last
let isSending = false;

export const changes = new EventTarget(); // "start" when sending begins, and "rest" when it ends either way
export const isChanging = () => isSending;
export const waitingFor = (user) => waiting.filter((change) => change.user === user);

function enqueue(change) {
  withdraw("refusal");
  remember(change.user);
  waiting.push(change);
  send();
}

export async function send() {
  if (isSending || !waiting.length) return;
  isSending = true;
  withdraw("changes");
  changes.dispatchEvent(new Event("start"));
  while (waiting.length && (await settled(waiting[0]))) waiting.shift();
  isSending = false;
  changes.dispatchEvent(new Event("rest"));
}

async function settled({ what, write }) {
  try {
    await write();
  } catch (error) {
    const rest = waiting.length > 1 ? `, or make ${counted(waiting.length - 1, "later change")}` : "";
    if (error.isFinal) report("refusal", `Could not ${what}`, error);
    else report("changes", `Could not ${what}${rest}`, error, { retry: send, giveUp });
    return error.isFinal;
  }
  return true;
}

function giveUp() {
  waiting.length = 0;
  changes.dispatchEvent(new Event("rest"));
}

const forget = (user, id) => (done = done.filter((one) => one.user !== user || one.id !== id));

function offerUndo(text, user, id, reverse) {
  forget(user, id).push({ user, id, reverse });
  showDone(text, true);
}

// `credit` promises the request_id of the list that showed the row.
export function react(user, row, event, credit) {
  enqueue({ user, item: row.item, event, what: `${event} ${nameOf(row)}`, write: () => post(user, row, event, credit) });
}

// `find` promises a match of the search, which is marked if the user likes it already.
export function likeMatch(user, name, find) {
  async function write() {
    const row = await find();
    if (!row.liked) return post(user, row, "like");
    const { events } = await call("GET", userPath(user));
    const earlier = events.find(({ item, event }) => item === row.item && event === "like");
    const text = `Already liked ${nameOf(row)}.`;
    if (earlier) offerUndo(text, user, earlier.id, () => takeBack(user, earlier));
    else showDone(text);
  }
  enqueue({ user, what: `like ${name}`, write });
}

async function post(user, row, event, credit) {
  // The id names the reaction, so the store holds it once however often it is sent, and one undo removes it.
  const id = `page:${event}:${[...row.item].slice(-180).join("")}`;
  const body = [{ user, item: row.item, event, id, request_id: await credit }];
  if ((await call("POST", "events", { body })).duplicates) {
    await call("DELETE", "events", { query: { user, id } }); // or a later, opposite reaction would still stand
    await call("POST", "events", { body });
  }
  offerUndo(`${describe({ ...row, event })}.`, user, id, () => takeBack(user, { ...row, id }));
}

async function takeBack(user, posted) {
  const { in_model } = await call("DELETE", "events", { query: { user, id: posted.id } });
  forget(user, posted.id);
  const caveat = in_model ? " The model was fitted on it, so it counts until the next fit." : "";
  showDone(`Undone: ${nameOf(posted)}.${caveat}`);
}

export function undo(user, posted) {
  enqueue({ user, what: `undo ${nameOf(posted)}`, write: () => takeBack(user, posted) });
}

// Which change is the latest is known only once those before this one are made.
export function undoLatest(user) {
  enqueue({ user, what: "undo that", write: () => done.findLast((one) => one.user === user)?.reverse() });
}

// Saves the dials over whatever else the user has saved. With none, clears it all.
export function save(user, dials) {
  const put = (body) => call("PUT", `${userPath(user)}/dials`, { body });
  let before; // read once, since a try that got no answer may have been stored
  async function write() {
    before ??= (await call("GET", userPath(user))).saved ?? {};
    await put(dials ? { ...before, ...dials } : {});
    const text = dials ? `Saved. Lists for ${user} now come with this setting.` : `Cleared the setting of ${user}.`;
    offerUndo(text, user, null, async () => {
      await put(before);
      forget(user, null);
      showDone(`Undone: the setting of ${user} is as it was.`);
    });
  }
  enqueue({ user, what: `${dials ? "save" : "clear"} the setting`, write });
}

addEventListener("beforeunload", (event) => waiting.length && event.preventDefault());
