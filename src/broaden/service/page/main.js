// What the controls do.

import { call, latestOnly, randomId } from "./api.js";
import { CONTROLS, dials, offerMethods, setDials, showDials } from "./dials.js";
import { $, counted, nameOf } from "./dom.js";
import { showEffects } from "./effects.js";
import { holds, showLists } from "./lists.js";
import { describe, showProfile } from "./profile.js";
import { setUpSearch } from "./search.js";
import { attempt, showDone } from "./toasts.js";

const N = 10;
const REST = 2000; // ms for which the dials must stay still before their list counts as shown
const DOUBLE_CLICK = 1500; // ms; a slow one, whose second half would land on the next item
const GENTLE = 0.3; // for newcomers, whose flat scores give way to the dials far sooner
const VISITOR = `visitor at ${location.pathname}`; // in localStorage, which every tab shares

let example; // what the page opens on
let chosen; // on the sliders, for users who have saved no setting
let profile; // of the user on screen; it changes only together with their lists
let feeds; // the pages of each list; those of the first are on screen, and have a request_id once logged
let wanted; // the user who is being switched to
let resting, reacting, lastPress;

const userPath = (user) => `users/${encodeURIComponent(user)}`;
const whole = (pages) => ({ ...pages[0], items: pages.flatMap((page) => page.items) });

function askList(user, { after, ...query }, signal) {
  const asked = { user, n: N, explain: true, log: false, ...query };
  if (after.length) return call("POST", "recommendations", { body: { ...asked, after }, signal });
  return call("GET", "recommendations", { query: asked, signal });
}

// Continues some pages until there are so many.
async function continued(pages, count, user, query, signal) {
  if (pages.length >= count) return pages;
  const after = whole(pages).items.map(({ item }) => item);
  const page = await askList(user, { ...query, after }, signal);
  return continued([...pages, { ...page, after }], count, user, query, signal);
}

function opening(theirs) {
  const turn = (dial) => Math.max(theirs.in_model ? example[dial] : GENTLE, example.default[dial]);
  return { ...example.default, variety: turn("variety"), reach: turn("reach") };
}

// Everything on screen is asked for together, so that no part is older than another.
const load = latestOnly(
  async (signal, user, log, more = false) => {
    clearTimeout(resting);
    $("lists").ariaBusy = true;
    const theirs = await call("GET", userPath(user), { signal });
    const switched = user === wanted;
    const setting = switched ? (theirs.saved ? theirs.dials : (chosen ?? opening(theirs))) : dials();
    const { variety, reach, method } = setting;
    const asked = [{ variety, reach, log }, { variety: 0, reach: 0 }, { variety, reach: 0 }, { variety: 0, reach }];
    const count = switched ? 1 : feeds[0].length + more;
    const lists = await Promise.all(
      asked.map((query, side) => continued(more ? feeds[side] : [], count, user, { method, ...query }, signal)),
    );
    return { theirs, switched, setting, lists };
  },
  ({ theirs, switched, setting, lists }) => {
    [profile, feeds] = [theirs, lists];
    const sides = ([dialled, plain, variety, reach]) => ({ dialled, plain, variety, reach });
    if (switched) arrive(setting);
    showProfile(profile, example.users, (posted, press) => isRepeat(press, "undo") || undo(posted, profile.user));
    showLists(sides(lists.map(whole)));
    showEffects(sides(lists.map(([first]) => first)));
    $("more").hidden = lists.every((pages) => pages.at(-1).items.length < N);
    $("lists").ariaBusy = false;
    $("problem").hidden = true;
    resting = setTimeout(() => lists[0].forEach(logShown), REST);
  },
);

const refresh = (log) => (wanted ? switchTo(wanted) : attempt("The lists are out of date", () => load(profile.user, log)));

// Logs a page on screen once, so that a reaction can be credited to it. A failure costs only that credit.
function logShown(page) {
  page.logging ??= page.request_id ?? askList(profile.user, { ...page.dials, after: page.after, explain: false, log: true })
    .then((logged) => logged.request_id, () => null);
  return page.logging;
}

function arrive(setting) {
  wanted = undefined;
  setDials(setting);
  $("user").value = profile.user;
  $("done").hidden = $("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  sessionStorage.setItem("user", profile.user);
  const visitor = localStorage.getItem(VISITOR);
  $("return").hidden = !visitor || visitor === profile.user;
}

async function become(user) {
  const wasBusy = $("lists").ariaBusy;
  wanted = user;
  try {
    await load(user, true);
  } catch (error) {
    wanted = undefined;
    $("user").value = profile?.user ?? "";
    $("lists").ariaBusy = wasBusy;
    throw error;
  }
}

const switchTo = (user) => attempt(`Could not show user ${user}`, () => become(user));

async function react(row, event) {
  const [user, id] = [wanted ?? profile.user, randomId()]; // a second try sends the same id, and so counts once
  const page = !wanted && feeds[0].find((one) => holds(one, row));
  const credit = page ? logShown(page) : null;
  await change(`Could not ${event} ${nameOf(row)}`, async () => {
    await call("POST", "events", { body: [{ user, item: row.item, event, id, request_id: await credit }] });
    if (user.startsWith("visitor-")) localStorage.setItem(VISITOR, user);
    showDone(`${describe({ ...row, event })}.`, () => undo({ ...row, id }, user));
  });
}

function undo(posted, user) {
  return change("Could not undo that", async () => {
    const { in_model } = await call("DELETE", "events", { query: { user, id: posted.id } });
    const caveat = in_model ? " The model was fitted on it, so it counts until the next fit." : "";
    showDone(`Undone: ${nameOf(posted)}.${caveat}`);
  });
}

// Writes to the store, and then shows the result. The lists take no press meanwhile.
function change(failure, write) {
  return attempt(failure, async () => {
    const wasBusy = $("lists").ariaBusy;
    clearTimeout(resting);
    $("lists").ariaBusy = reacting = true;
    try {
      await write();
      await refresh(true);
    } catch (error) {
      $("lists").ariaBusy = wasBusy;
      throw error;
    } finally {
      reacting = false;
    }
  });
}

// A key press has no place on screen, so it repeats the last one if it is of the same kind.
function isRepeat({ clientX: x, clientY: y, timeStamp: time, detail }, kind) {
  const near = lastPress && Math.hypot(x - lastPress.x, y - lastPress.y) < 24 && (detail || kind === lastPress.kind);
  if (near && time - lastPress.time < DOUBLE_CLICK) return true;
  lastPress = { x, y, time, kind };
  return false;
}

async function firstUser() {
  if (sessionStorage.getItem("user")) return sessionStorage.getItem("user");
  const visitor = localStorage.getItem(VISITOR);
  if (visitor && (await call("GET", userPath(visitor))).seen) return visitor;
  localStorage.removeItem(VISITOR);
  return example.users[0] ?? `visitor-${randomId()}`;
}

const start = () =>
  attempt("The page could not start", async () => {
    $("about").textContent = "Warming up…";
    const about = await call("GET", "model");
    const forgets = about.temporary ? " · this demo forgets your likes when it stops" : "";
    $("about").textContent = `${counted(about.items, "item")} · ${counted(about.users, "user")}${forgets}`;
    example = await call("GET", "example");
    document.body.dataset.groupedBy = about.grouped_by;
    $("some-users").replaceChildren(...example.users.map((id) => new Option("", id)));
    $("shuffle").hidden = example.users.length < 2;
    offerMethods(about.methods);
    await become(await firstUser());
  });

function turned() {
  chosen = dials();
  showDials();
  refresh(false);
}

for (const name of CONTROLS) $(name).addEventListener("input", turned);
$("restore").addEventListener("click", () => {
  setDials(profile.dials);
  turned();
});
$("save").addEventListener("click", () => {
  const [user, body] = [profile.user, dials()];
  change("Could not save the setting", async () => {
    await call("PUT", `${userPath(user)}/dials`, { body });
    showDone(`Saved. Lists for ${user} now come with this setting.`);
  });
});
$("lists").addEventListener("click", (press) => {
  const button = press.target.closest("li button");
  if (!button || reacting || wanted || isRepeat(press, button.dataset.event)) return;
  react(button.closest("li").dataset, button.dataset.event);
});
$("more").addEventListener("click", () => {
  if ($("lists").ariaBusy === "true") return; // the pages on screen are about to be replaced
  attempt("Could not show more", () => load(profile.user, true, true));
});
$("who").addEventListener("submit", (event) => event.preventDefault());
$("user").addEventListener("change", ({ target }) => switchTo(target.value.trim() || profile.user));
$("shuffle").addEventListener("click", () => {
  const others = example.users.filter((id) => id !== profile.user);
  switchTo(others[Math.floor(Math.random() * others.length)]);
});
$("visit").addEventListener("click", () => {
  switchTo(`visitor-${randomId()}`);
  $("search").focus();
});
$("return").addEventListener("click", () => switchTo(localStorage.getItem(VISITOR) ?? profile.user));
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("key").value.trim());
  start();
});
setUpSearch((row, press) => {
  if (press) isRepeat(press); // the matches lie over the lists, which a second click must not reach
  react(row, "like");
});
start();
