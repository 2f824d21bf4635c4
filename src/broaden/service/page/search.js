// The search box: a combobox that calls `pick` with the chosen item.

import { call, latestOnly } from "./api.js";
import { $, element, nameOf } from "./view.js";

export function setUpSearch(pick) {
  const [box, list] = [$("search"), $("matches")];
  let rows = [];
  let active = 0;
  let pending;

  function open(shown) {
    list.hidden = !shown;
    box.ariaExpanded = shown;
  }

  function activate(place) {
    active = (place + rows.length) % rows.length;
    [...list.children].forEach((node, k) => (node.ariaSelected = k === active));
    box.setAttribute("aria-activedescendant", rows.length ? `match-${active}` : "");
  }

  function choose(row) {
    box.value = "";
    rows = [];
    open(false);
    pick(row.item);
  }

  function option(row, place) {
    const node = Object.assign(element("li", nameOf(row)), { id: `match-${place}`, role: "option" });
    node.addEventListener("click", () => choose(row));
    return node;
  }

  const look = latestOnly(
    (signal) => call("GET", "search", { query: { q: box.value, n: 8 }, signal }),
    (reply) => {
      rows = reply.items;
      list.replaceChildren(...(rows.length ? rows.map(option) : [element("li", "No match", "hint")]));
      activate(0);
      open(document.activeElement === box);
    },
  );

  for (const kind of ["input", "click"]) box.addEventListener(kind, () => (pending = look()));
  box.addEventListener("blur", () => open(false));
  list.addEventListener("mousedown", (event) => event.preventDefault()); // or the blur would swallow the click
  box.addEventListener("keydown", async (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      if (list.hidden) pending = look();
      else activate(active + step);
    } else if (event.key === "Escape") {
      open(false);
    } else if (event.key === "Enter") {
      await pending; // a quick typist gets a match for all that they typed
      if (!list.hidden && rows.length) choose(rows[active]);
    }
  });
}
