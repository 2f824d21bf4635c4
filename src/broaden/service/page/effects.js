// Says in words what each dial does by itself, and draws the mix of groups.

import { $, element, percent } from "./dom.js";
import { holds } from "./lists.js";

const MOST_BARS = 14; // but every group that the dials added is drawn, up to twice as many

const plural = (column) => column.replace(/([^aeiou])y$/i, "$1ies").replace(/([a-rt-z])$/i, "$1s");
const groupsIn = (list) => new Set(list.items.flatMap((row) => row.groups)).size;

function typicalPopularity(list) {
  const shares = list.items.map((row) => row.popularity).filter((share) => share !== null);
  return shares.length ? shares.reduce((sum, share) => sum + share) / shares.length : null;
}

export function showEffects({ plain, variety, reach }) {
  const groups = plural(document.body.dataset.groupedBy);
  showEffect("variety", variety, plain, [
    [groups, groupsIn, String],
    ["sameness", (list) => list.measures.sameness, (value) => Math.max(value, 0).toFixed(2)],
  ]);
  showEffect("reach", reach, plain, [["known to", typicalPopularity, percent, " of users"]]);
  $("mix-title").textContent = `Mix of ${groups}`;
}

function showEffect(dial, alone, plain, figures) {
  const node = $(`${dial}-effect`);
  const count = alone.items.filter((row) => !holds(plain, row)).length;
  const turn = alone.dials[dial];
  if (!count) {
    const advice = turn < 1 ? " Turn it further." : "";
    node.replaceChildren(turn ? `Alone, it brings nothing new to this list.${advice}` : "Off. Turn it up to see.");
    return;
  }
  const changes = figures.filter(([, of]) => of(plain) && of(alone) !== null).map(([name, of, format, unit = ""]) => {
    const change = element("span", `${name} `, "change");
    change.append(element("b", `${format(of(plain))} → ${format(of(alone))}`), unit);
    return change;
  });
  node.replaceChildren(element("strong", `Alone, swaps ${count} of ${alone.items.length}`), ...changes);
}

export function showMix({ dialled, plain }) {
  const counts = new Map();
  [dialled.items, plain.items].forEach((rows, side) => {
    for (const group of rows.flatMap((row) => row.groups)) {
      if (!counts.has(group)) counts.set(group, [0, 0]);
      counts.get(group)[side] += 1;
    }
  });
  const ranked = [...counts].sort(([a, x], [b, y]) => y[1] - x[1] || y[0] - x[0] || a.localeCompare(b));
  const added = ranked.filter(([, pair]) => !pair[1]).slice(0, 2 * MOST_BARS);
  const kept = ranked.filter(([, pair]) => pair[1]).slice(0, Math.max(MOST_BARS - added.length, MOST_BARS / 2));
  const most = Math.max(...ranked.flatMap(([, pair]) => pair));
  const bars = [...added, ...kept].map(([group, pair]) => {
    const node = element("li", "", pair[1] ? "" : "added");
    node.append(element("span", pair[1] ? group : `+ ${group}`, "label"));
    pair.forEach((count, side) => {
      const bar = element("span", count, side ? "bar plain" : "bar");
      bar.style.setProperty("--share", count / most);
      bar.append(element("span", side ? " in the plain list" : " in yours", "unseen"));
      node.append(bar);
    });
    return node;
  });
  const rest = ranked.length - bars.length;
  $("bars").replaceChildren(...bars, ...(rest ? [element("li", `and ${rest} more`, "hint")] : []));
}
