// Draws who the user is: what they liked, their setting, and the reactions that can be undone.

import { $, counted, element, nameOf, settingOf } from "./dom.js";
import { isVisitor } from "./visitors.js";

const VERBS = { like: "Liked", dismiss: "Dismissed" };

export function describe(posted) {
  if (posted.rating != null) return `Rated ${nameOf(posted)} ${posted.rating}`;
  return `${VERBS[posted.event] ?? `${posted.event ?? "click"}:`} ${nameOf(posted)}`;
}

export function showProfile(profile, someUsers, undo) {
  const isStranger = !profile.in_model && !profile.seen && !isVisitor(profile.user);
  $("taste").className = isStranger ? "warning" : "";
  $("taste").textContent = isStranger ? strangerNote(profile.user, someUsers) : tasteOf(profile);
  $("liked").replaceChildren(...profile.liked.slice(0, 3).map((row) => element("li", nameOf(row))));
  const source = profile.saved ? "their saved setting" : profile.arm ? `arm ${profile.arm}` : "the model's own";
  $("served").textContent = `This user is served ${settingOf(profile.dials)}: ${source}.`;
  if (!profile.saved && document.activeElement === $("clear")) $("save").focus();
  $("clear").hidden = !profile.saved;
  const hadFocus = $("events").contains(document.activeElement);
  $("reactions").hidden = !profile.events.length;
  $("events").replaceChildren(...profile.events.map((posted) => eventNode(posted, undo)));
  if (hadFocus) ($("events").querySelector("button") ?? $("restore")).focus();
}

function tasteOf({ seen, liked }) {
  if (!seen) return "Nothing is known yet, so these are popular items. Add a few things you like.";
  return `Knows ${counted(seen, "item")}.${liked.length ? " Lately liked:" : ""}`;
}

function strangerNote(user, someUsers) {
  const examples = someUsers.length ? ` Known ids look like ${someUsers.slice(0, 2).join(" or ")}.` : "";
  return `There is no user “${user}”, so these are a newcomer's lists.${examples}`;
}

function eventNode(posted, undo) {
  const [node, button] = [element("li"), element("button", "Undo")];
  button.ariaLabel = `Undo: ${describe(posted)}`;
  button.addEventListener("click", () => undo(posted));
  node.append(element("span", describe(posted)), button);
  return node;
}
