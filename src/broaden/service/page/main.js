// What is on screen, and what the controls do.

import { call, latestOnly, userPath } from "./api.js";
import { changes, isChanging, react, save, send, undo, undoLatest, waitingFor } from "./changes.js";
import { CONTROLS, dials, offerMethods, setDials, showDials } from "./dials.js";
import { $, counted } from "./dom.js";
import { showEffects, showMix } from "./effects.js";
import { holds, showLists, showPressed } from "./lists.js";
import { showProfile } from "./profile.js";
import { setUpSearch } from "./search.js";
import { attempt, hideDone } from "./toasts.js";
import { earlierVisitor, latestVisitor, newVisitor, visitors } from "./visitors.js";

const N = 10;
const REST = 2000; // ms for which a list must stay on screen before it counts as shown
const STILL = 800; // ms for which no row moves after a press, so that the next lands on what it was aimed at
const WARM_UP = 180; // seconds that a service may take to start
const GENTLE = 0.3; // for newcomers, whose flat scores give way to the dials far sooner

let example; // what the page opens on
let chosen; // on the sliders, for users who have saved no setting
let profile; // of the user on screen; it changes only together with their lists
let feeds; // the pages of each list; those of the first are on screen, and have a request_id once logged
let wanted; // the user who is being switched to
let length = 1; // pages that each list should have
let resting;
let stillUntil = 0;

const currentUser = () => wanted ?? profile.user;
const whole = (pages) => ({ ...pages[0], items: pages.flatMap((page) => page.items) });
const holdStill = () => (stillUntil = performance.now() + STILL);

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

function outdate() {
  clearTimeout(resting);
  $("lists").ariaBusy = true;
}

// Everything on screen is asked for together, so that no part is older than another. `kept` are pages to go on from.
const load = latestOnly(
  async (signal, user, log, kept) => {
    outdate();
    const theirs = await call("GET", userPath(user), { signal });
    const switched = user === wanted;
    const setting = switched ? (theirs.saved ? theirs.dials : (chosen ?? opening(theirs))) : dials();
    const { variety, reach, method } = setting;
    const asked = [{ variety, reach, log }, { variety: 0, reach: 0 }, { variety, reach: 0 }, { variety: 0, reach }];
    const count = switched ? 1 : length;
    const lists = await Promise.all(
      asked.map((query, side) => continued(kept?.[side] ?? [], count, user, { method, ...query }, signal)),
    );
    while (performance.now() < stillUntil) await new Promise((wake) => setTimeout(wake, stillUntil - performance.now()));
    return { theirs, switched, setting, lists };
  },
  ({ theirs, switched, setting, lists }) => {
    [profile, feeds] = [theirs, lists];
    const sides = ([dialled, plain, variety, reach]) => ({ dialled, plain, variety, reach });
    if (switched) arrive(setting);
    showProfile(profile, example.users, (posted) => {
      holdStill();
      undo(profile.user, posted);
    });
    showLists(sides(lists.map(whole)));
    showMix(sides(lists.map(whole)));
    showPressed(waitingFor(profile.user));
    showEffects(sides(lists.map(([first]) => first)));
    for (const button of document.querySelectorAll(".more")) {
      button.hidden = lists.every((pages) => pages.at(-1).items.length < N);
    }
    $("lists").ariaBusy = isChanging();
    if (!isChanging()) resting = setTimeout(() => lists[0].forEach(logShown), REST);
  },
);

const refresh = () => (wanted ? switchTo(wanted) : attempt("lists", "The lists are out of date", () => load(profile.user, false)));

// Logs a page on screen once, so that a reaction can be credited to it. A failure costs only that credit.
function logShown(page) {
  page.logging ??= page.request_id ?? askList(profile.user, { ...page.dials, after: page.after, explain: false, log: true })
    .then((logged) => logged.request_id, () => null);
  return page.logging;
}

function arrive(setting) {
  [wanted, length] = [undefined, 1];
  setDials(setting);
  $("user").value = profile.user;
  $("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  sessionStorage.setItem("user", profile.user);
  $("return").hidden = !earlierVisitor(profile.user);
  $("some-users").replaceChildren(...[...visitors(), ...example.users].map((id) => new Option("", id)));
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

function switchTo(user) {
  if (user !== wanted) hideDone();
  attempt("lists", `Could not show user ${user}`, () => become(user));
}

const start = () =>
  attempt("start", "The page could not start", async () => {
    $("about").textContent = "Warming up…";
    const about = await call("GET", "model", { patience: WARM_UP });
    example = await call("GET", "example", { patience: WARM_UP });
    const forgets = about.temporary ? " · this demo forgets your likes when it stops" : "";
    $("about").textContent = `${counted(about.items, "item")} · ${counted(about.users, "user")}${forgets}`;
    document.body.dataset.groupedBy = about.grouped_by;
    $("shuffle").hidden = example.users.length < 2;
    offerMethods(about.methods);
    await become(sessionStorage.getItem("user") ?? (await latestVisitor()) ?? example.users[0] ?? newVisitor());
    send(); // what waited for the key
  });

function turned() {
  chosen = dials();
  showDials();
  refresh();
}

function pressed(button) {
  const [row, { event }] = [{ ...button.closest("li").dataset }, button.dataset];
  holdStill();
  if (button.ariaPressed === "true") return;
  const page = feeds[0].find((one) => holds(one, row));
  react(profile.user, row, event, page && logShown(page));
  showPressed([{ ...row, event }]);
}

function showMore() {
  const kept = $("lists").ariaBusy === "true" ? undefined : feeds;
  length = feeds[0].length + 1;
  if (kept) attempt("lists", "Could not show more", () => load(profile.user, true, kept));
  else refresh();
}

changes.addEventListener("start", outdate);
changes.addEventListener("rest", refresh);
for (const name of CONTROLS) $(name).addEventListener("input", turned);
$("restore").addEventListener("click", () => {
  setDials(profile.dials);
  turned();
});
$("save").addEventListener("click", () => save(profile.user, dials()));
$("clear").addEventListener("click", () => save(profile.user));
$("lists").addEventListener("click", ({ target, detail }) => {
  if (target.matches(".more")) showMore();
  // The second half of a double click falls through the matches or the message that its first half closed.
  else if (target.closest("li button") && detail < 2) pressed(target.closest("button"));
});
$("undo").addEventListener("click", () => {
  hideDone();
  undoLatest(currentUser());
});
addEventListener("keydown", (event) => {
  const { key, ctrlKey, metaKey, repeat, target } = event;
  const isTyping = target.matches("input:not([type=range])") && target.value;
  if (key === "Enter" && repeat) event.preventDefault(); // a held key would work its way down a list
  if (key !== "z" || !(ctrlKey || metaKey) || isTyping || !profile) return;
  event.preventDefault(); // or the browser would put back the text of the last search
  if (!repeat) undoLatest(currentUser());
});
$("who").addEventListener("submit", (event) => event.preventDefault());
$("user").addEventListener("change", ({ target }) => switchTo(target.value.trim() || profile.user));
$("shuffle").addEventListener("click", () => {
  const others = example.users.filter((id) => id !== profile.user);
  switchTo(others[Math.floor(Math.random() * others.length)]);
});
$("visit").addEventListener("click", () => {
  switchTo(newVisitor());
  $("search").focus();
});
$("return").addEventListener("click", () => switchTo(earlierVisitor(currentUser()) ?? profile.user));
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("key").value.trim());
  start();
});
setUpSearch(currentUser);
start();
