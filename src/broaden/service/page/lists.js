// Draws the two lists, and marks how they differ.

import { $, element, nameOf, percent, settingOf } from "./dom.js";

const BADGES = { variety: "new: variety", reach: "new: reach", replaced: "dropped" };
const calm = matchMedia("(prefers-reduced-motion: reduce)");

export const holds = (list, row) => list.items.some(({ item }) => item === row.item);

// `reach` is the list with that dial alone. Reach acts first, so what it does not bring is variety's doing.
export function showLists({ dialled, plain, reach }) {
  $("lists").style.setProperty("--rows", Math.max(dialled.items.length, plain.items.length, 1));
  showList($("dialled"), dialled.items, (row) => {
    if (holds(plain, row)) return "";
    return holds(reach, row) ? "new reach" : "new variety";
  });
  showList($("plain"), plain.items, (row) => (holds(dialled, row) ? "" : "replaced"));
  const news = `${dialled.items.filter((row) => !holds(plain, row)).length} new`;
  $("setting").textContent = `${news} at ${settingOf(dialled.dials)}`;
  if (document.activeElement.closest("#dials")) $("news").textContent = news;
}

// Marks the rows whose reactions, each an `item` and an `event`, have not reached the lists yet.
export function showPressed(reactions) {
  for (const node of document.querySelectorAll("#lists li")) {
    const reaction = reactions.findLast(({ item }) => item === node.dataset.item);
    if (!reaction) continue;
    for (const button of node.querySelectorAll("button")) button.ariaPressed = button.dataset.event === reaction.event;
  }
}

function showList(list, rows, markOf) {
  const before = new Map([...list.children].map((node) => [node.dataset.item, node.offsetTop]));
  const goesOn = document.activeElement === list.nextElementSibling; // on "Show more"
  const focused = list.contains(document.activeElement) && document.activeElement;
  const place = focused && [...list.children].indexOf(focused.closest("li"));
  list.replaceChildren(...rows.map((row) => rowNode(row, markOf(row))));
  if (!rows.length) list.append(element("li", "Nothing is left to recommend.", "hint"));
  if (focused) {
    const heir = list.children[Math.min(place, list.children.length - 1)];
    (heir.querySelector(`[data-event=${focused.dataset.event}]`) ?? heir).focus({ preventScroll: true });
  }
  if (goesOn) list.children[before.size]?.focus();
  if (calm.matches || !before.size) return;
  for (const node of list.children) {
    const was = before.get(node.dataset.item);
    const from = was === undefined ? { opacity: 0.2 } : { transform: `translateY(${was - node.offsetTop}px)` };
    if (was !== node.offsetTop) node.animate([from, {}], { duration: 200, easing: "ease-out" });
  }
}

function rowNode(row, mark) {
  const node = $("row").content.firstElementChild.cloneNode(true);
  const known = row.popularity === null ? [] : [`${percent(row.popularity)} know it`.replaceAll(" ", "\u00a0")];
  const texts = {
    tile: row.rank,
    title: nameOf(row),
    badge: BADGES[mark.split(" ").at(-1)] ?? "",
    groups: [row.groups.join(", "), ...known].filter(Boolean).join(" · "),
    reason: reasonFor(row, mark.startsWith("new")),
  };
  for (const [part, text] of Object.entries(texts)) node.querySelector(`.${part}`).textContent = text;
  for (const button of node.querySelectorAll("button")) button.ariaLabel = `${button.title} ${nameOf(row)}`;
  node.className = mark;
  Object.assign(node.dataset, { item: row.item, title: nameOf(row) });
  return node;
}

function reasonFor(row, isNew) {
  if (row.because.length) return `Because you liked ${nameOf(row.because[0])}`;
  return row.source === "fallback" && !isNew ? "Popular with others" : "";
}
