// Messages at the foot of the window, where they are seen however far the page has scrolled.

import { $ } from "./dom.js";

const problems = new Map(); // by subject, so that one part's success hides no other part's failure

// Runs `work`. If it fails, says what did not happen, and offers to run it again.
export async function attempt(subject, failure, work) {
  withdraw(subject);
  try {
    await work();
  } catch (error) {
    report(subject, failure, error, { retry: () => attempt(subject, failure, work) });
  }
}

// A problem that has a `giveUp` holds something unsent, and so cannot just be closed.
export function report(subject, failure, error, { retry, giveUp } = {}) {
  if (error.status === 401) return askForKey();
  const cause = error.message.replace("; try again", "");
  problems.set(subject, { failure, cause, retry: error.isFinal ? undefined : retry, giveUp });
  hideDone();
  showProblems();
  // By keyboard, the message is dozens of rows away. Someone who is typing or turning a dial is left to it.
  if (document.activeElement.matches("button:focus-visible")) $("retry").focus();
}

export function withdraw(subject) {
  if (problems.delete(subject)) showProblems();
}

function showProblems() {
  const all = [...problems.values()];
  $("problem").hidden = !all.length;
  const line = ({ failure, cause }, k) => (!cause || cause === all[k - 1]?.cause ? `${failure}.` : `${failure}: ${cause}.`);
  $("problem").querySelector("p").textContent = all.map(line).join(" ");
  $("retry").hidden = !all.some(({ retry }) => retry);
  $("give-up").hidden = !all.some(({ giveUp }) => giveUp);
  $("problem").querySelector(".close").hidden = !$("give-up").hidden;
}

function answerProblems(answer) {
  const all = [...problems.values()];
  problems.clear();
  showProblems();
  for (const problem of all) problem[answer]?.();
}

function askForKey() {
  if (sessionStorage.getItem("key")) problems.set("start", { failure: "That is not the key" });
  showProblems();
  sessionStorage.removeItem("key");
  document.querySelector("main").hidden = true;
  $("about").textContent = "";
  $("unlock").hidden = false;
  $("key").select();
}

export function showDone(text, canUndo) {
  $("done").hidden = false;
  $("done").querySelector("p").textContent = $("news").textContent = text;
  $("undo").hidden = !canUndo;
}

export const hideDone = () => ($("done").hidden = true);

// A message's buttons go when they are pressed, so the keyboard returns to where it came from.
let cameFrom;
$("toasts").addEventListener("focusin", ({ relatedTarget }) => {
  if (!relatedTarget?.closest("#toasts")) cameFrom = relatedTarget;
});
$("toasts").addEventListener("click", ({ detail }) => {
  if (!detail) (cameFrom?.isConnected ? cameFrom : $("dialled").firstElementChild)?.focus();
});
$("retry").addEventListener("click", () => answerProblems("retry"));
for (const button of [$("give-up"), $("problem").querySelector(".close")]) {
  button.addEventListener("click", () => answerProblems("giveUp"));
}
$("done").querySelector(".close").addEventListener("click", hideDone);
