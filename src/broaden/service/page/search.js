// The search box: a combobox that likes the chosen item.

import { Refusal, call, latestOnly } from "./api.js";
import { likeMatch } from "./changes.js";
import { $, element, nameOf } from "./dom.js";
import { report, withdraw } from "./toasts.js";

const matches = async (q, user, signal) => (await call("GET", "search", { query: { q, user, n: 8 }, signal })).items;

export function setUpSearch(currentUser) {
  const [box, list] = [$("search"), $("matches")];
  let isOpen = false; // the list is wanted, though its rows may be on their way
  let rows; // for the text in the box, once they have come
  let active; // the place that Enter takes; -1 for none

  function show() {
    list.hidden = !isOpen || !list.children.length;
    box.ariaExpanded = !list.hidden;
    [...list.children].forEach((node, place) => (node.ariaSelected = place === active && Boolean(node.id)));
    box.setAttribute("aria-activedescendant", (!list.hidden && list.children[active]?.id) || "");
  }

  function close() {
    isOpen = false;
    list.replaceChildren();
    show();
  }

  function choose(name, find) {
    box.value = "";
    close();
    likeMatch(currentUser(), name, find);
  }

  function option(row, place) {
    const node = Object.assign(element("li", nameOf(row)), { id: `match-${place}`, role: "option" });
    if (row.liked) node.append(element("span", "liked", "badge"));
    node.addEventListener("click", () => choose(nameOf(row), () => row));
    return node;
  }

  const ask = latestOnly(
    (signal) => matches(box.value, currentUser(), signal),
    (found) => {
      if (!isOpen) return;
      rows = found;
      active = Math.min(active, rows.length - 1);
      list.replaceChildren(...(rows.length ? rows.map(option) : [element("li", "No match", "hint")]));
      show();
    },
  );

  function look() {
    // With nothing typed the rows are just popular items, of which Enter takes none unasked.
    [isOpen, rows, active] = [true, undefined, box.value.trim() ? 0 : -1];
    withdraw("search");
    ask().catch((error) => isOpen && report("search", "Could not search", error));
  }

  function move(step) {
    const count = rows?.length || Infinity;
    active = active + step < 0 ? (rows?.length ?? 1) - 1 : (active + step) % count;
    show();
    list.children[active]?.scrollIntoView({ block: "nearest" });
  }

  // A quick typist is ahead of the rows. Their text waits its turn, and the box is free for the next.
  function enter() {
    const [text, place, user] = [box.value, active, currentUser()];
    const row = rows?.[place];
    if (rows) return row && choose(nameOf(row), () => row);
    choose(`“${text}”`, async () => {
      const found = await matches(text, user);
      if (!found.length) throw new Refusal(422, "nothing matches it");
      return found[place] ?? found.at(-1);
    });
  }

  for (const kind of ["input", "click"]) box.addEventListener(kind, look);
  box.addEventListener("blur", close);
  list.addEventListener("mousedown", (event) => event.preventDefault()); // or the blur would swallow the click
  box.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.isComposing || !(step || event.key === "Escape" || event.key === "Enter")) return;
    event.preventDefault(); // the browser's own Escape would empty the box, and so open the list again
    if (step) return isOpen ? move(step) : look();
    if (event.key === "Enter") return isOpen && active >= 0 && enter();
    if (!isOpen) box.value = "";
    close();
  });
}
