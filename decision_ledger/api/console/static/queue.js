// The review queue's live updates.

const { live } = document.querySelector(".queue").dataset;
const [list, taken, choices, cutOff] = ["waiting", "taken", "choices", "cut-off"].map((id) =>
  document.getElementById(id),
);

// Both parts are HTML from the server's templates, which have escaped all text in them.
function show(update) {
  if (choices?.form.ariaBusy) return; // the change is this reviewer's own answer
  const focused = list.querySelector(":focus")?.getAttribute("href");
  list.innerHTML = update.list;
  if (focused) list.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus();

  if (update.taken && choices && !choices.disabled) {
    taken.innerHTML = update.taken;
    choices.disabled = true;
  }
  const first = list.querySelector("li a");
  const isFiltering = document.querySelector(".queue-filters[open]");
  if (first && !isFiltering && !document.querySelector("article")) location.replace(`${first.href}#arrived`);
}

let source;

function stop() {
  source.close();
  cutOff.hidden = false;
}

// A hidden tab does not follow: browsers allow few connections to a host, and nobody is there to read an input.
function follow() {
  source?.close();
  if (document.hidden || !cutOff.hidden) return;
  source = new EventSource(live);
  source.addEventListener("message", (event) => show(JSON.parse(event.data)));
  source.addEventListener("signed-out", stop);
  source.addEventListener("error", () => source.readyState === EventSource.CLOSED && stop());
}

document.addEventListener("visibilitychange", follow);
addEventListener("pagehide", () => source?.close());
addEventListener("pageshow", ({ persisted }) => persisted && follow());
follow();
