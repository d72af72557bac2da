// Sends an answer and puts the next item in the page's place, which is much quicker than loading a new page.
// The other scripts of the queue then hear "advanced", and find its elements afresh.

const addressOf = (url) => url.pathname + url.search;
let shown = addressOf(location);

// keeping.js stores a note under its form's path. It forgets notes, and brings them back, only when a page loads.
function notesKeptFor({ pathname }) {
  try {
    return Object.keys(sessionStorage).filter((key) => key.endsWith(`:${pathname}#`));
  } catch {
    return [];
  }
}

async function show(reply, { isNew }) {
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!page.querySelector(".queue")) throw new Error("This is not the queue.");
  const main = document.querySelector("main");
  main.replaceChildren(...page.querySelector("main").childNodes);
  dispatchEvent(new Event("advanced"));
  shown = addressOf(new URL(reply.url));
  history[isNew ? "pushState" : "replaceState"](null, "", shown);
  main.tabIndex = -1;
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

async function advance(form, next) {
  for (const key of notesKeptFor(new URL(form.action))) sessionStorage.removeItem(key);
  if (notesKeptFor(next).length) return location.assign(next);
  await fetch(next)
    .then((reply) => show(reply, { isNew: true }))
    .catch(() => location.assign(next));
}

async function send(form, submitter) {
  const body = new URLSearchParams(new FormData(form, submitter));
  const headers = { Prefer: "return=minimal" };
  try {
    const reply = await fetch(form.action, { method: "POST", body, headers, redirect: "manual" });
    if (reply.status === 204) await advance(form, new URL(reply.headers.get("Location"), location));
    else await show(reply, { isNew: false });
  } catch {
    // The browser shows whatever is wrong. The form's token sees to it that it is acted on only once.
    const { name, value } = submitter;
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    form.submit();
  }
}

addEventListener("submit", (event) => {
  if (event.defaultPrevented || !event.target.querySelector("#choices")) return;
  event.preventDefault();
  dispatchEvent(new Event("answering"));
  send(event.target, event.submitter);
});

addEventListener("popstate", () => addressOf(location) === shown || location.reload());
