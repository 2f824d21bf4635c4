// What the controls do.

import { call, latestOnly, randomId, Refusal } from "./api.js";
import { setUpSearch } from "./search.js";
import { $, element, showLists, showProfile } from "./view.js";

const N = 10;
const SLIDERS = ["variety", "reach"];

let user;
let someUsers = [];
let shown; // the latest logged list, to which a like is credited
let plain; // a promise of the plain list, which no dial changes

const userPath = () => `users/${encodeURIComponent(user)}`;
const dials = () => ({ variety: +$("variety").value, reach: +$("reach").value, method: $("method").value });
const askList = (query, signal) =>
  call("GET", "recommendations", { query: { user, n: N, explain: true, ...query }, signal });

// A list that passes by during a drag is a preview, and is not logged as shown.
const refresh = latestOnly(
  (signal, log) => {
    $("lists").ariaBusy = true;
    plain ??= askList({ variety: 0, reach: 0, log: false });
    return Promise.all([askList({ ...dials(), log }, signal), plain]);
  },
  (lists) => {
    if (lists[0].request_id) shown = lists[0];
    showLists(...lists);
    $("lists").ariaBusy = false;
    $("problem").hidden = true;
  },
);

const reload = latestOnly(
  async (signal, withDials) => [await call("GET", userPath(), { signal }), withDials],
  ([profile, withDials]) => {
    showProfile(profile);
    if (withDials) setDials(profile.dials);
    plain = undefined;
    refresh(true);
  },
);

function setDials(setting) {
  for (const name of [...SLIDERS, "method"]) $(name).value = setting[name];
  showDials();
}

function showDials() {
  for (const name of SLIDERS) {
    $(`${name}-value`).textContent = (+$(name).value).toFixed(2);
    $(name).style.setProperty("--value", $(name).value);
  }
  $("save").textContent = "Save setting";
}

function become(id, withDials = true) {
  user = $("user").value = id;
  shown = plain = undefined;
  refresh.cancel();
  $("lists").ariaBusy = true;
  sessionStorage.setItem("user", id);
  return reload(withDials);
}

async function react(item, event) {
  const request_id = shown?.items.some((row) => row.item === item) ? shown.request_id : null;
  refresh.cancel();
  $("lists").ariaBusy = true;
  await call("POST", "events", { body: [{ user, item, event, request_id, id: randomId() }] });
  await reload(false);
}

async function start() {
  $("about").textContent = "Warming up…";
  const about = await call("GET", "model");
  someUsers = about.some_users;
  $("about").textContent = `${about.items.toLocaleString()} items · ${about.users.toLocaleString()} users`;
  $("mix-title").textContent = `Mix of ${about.grouped_by}`;
  $("some-users").replaceChildren(...someUsers.map((id) => new Option("", id)));
  $("method").replaceChildren(...about.methods.map((name) => element("option", name)));
  $("shuffle").hidden = !someUsers.length;
  $("unlock").hidden = true;
  document.querySelector("main").hidden = false;
  await become(sessionStorage.getItem("user") ?? someUsers[0] ?? `visitor-${randomId()}`);
}

function complain(error) {
  const locked = error instanceof Refusal && error.status === 401;
  plain = undefined;
  $("unlock").hidden = !locked;
  $("problem").hidden = locked && !sessionStorage.getItem("key");
  $("problem").textContent = error instanceof Refusal ? error.message : "The service cannot be reached.";
  if (locked) {
    $("problem").textContent = "That is not the key.";
    $("about").textContent = "";
    $("key").focus();
  }
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  complain(event.reason);
});
for (const name of [...SLIDERS, "method"]) {
  $(name).addEventListener("input", () => {
    showDials();
    refresh(false);
  });
  $(name).addEventListener("change", () => refresh(true));
}
$("save").addEventListener("click", async () => {
  await call("PUT", `${userPath()}/dials`, { body: dials() });
  $("save").textContent = $("news").textContent = "Saved";
});
$("lists").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (button) react(button.closest("li").dataset.item, button.dataset.event);
});
$("who").addEventListener("submit", (event) => event.preventDefault());
$("user").addEventListener("change", ({ target }) => become(target.value.trim() || user));
$("shuffle").addEventListener("click", () => {
  const others = someUsers.filter((id) => id !== user);
  become(others[Math.floor(Math.random() * others.length)] ?? user, false);
});
$("visit").addEventListener("click", () => {
  become(`visitor-${randomId()}`, false);
  $("search").focus();
});
$("unlock").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("key").value.trim());
  start();
});
setUpSearch((item) => react(item, "like"));
start();
