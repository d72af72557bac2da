// Keeps what is typed in a form until the server has taken it, through reloads, refusals, other pages and outages.
// It can be private, so it stays in this tab's own storage, under the key of whoever typed it, until they sign out.

const { root, visitor, taken, untaken, refused } = document.body.dataset;
const PREFIX = `ledger:${root}:`;
const UNKEPT = "[type=hidden], [type=password], [type=file], [readonly], [data-forget], [data-forget] *";

const isKept = (form) => visitor && form?.method === "post" && form.elements.once;
const keyOf = (form) => `${PREFIX}${visitor}:${new URL(form.action).pathname}#${form.getAttribute("id") ?? ""}`;
const isChoice = (field) => field.type === "radio" || field.type === "checkbox";
const fieldsOf = (form) =>
  [...form.elements].filter((each) => each.name && each.matches("input, textarea, select") && !each.matches(UNKEPT));
const idOf = (field) => (isChoice(field) ? `${field.name}=${field.value}` : field.name);
const stateOf = (field) => (isChoice(field) ? field.checked : field.value);

// A browser can refuse storage, or run out of it. The form then still works.
function stored(action) {
  try {
    return action(sessionStorage);
  } catch {
    return null;
  }
}
const load = (key) => stored((storage) => JSON.parse(storage.getItem(key)));
const store = (key, entry) => stored((storage) => storage.setItem(key, JSON.stringify(entry)));
const forget = (key) => stored((storage) => storage.removeItem(key));
const allKeys = () => stored((storage) => Object.keys(storage).filter((key) => key.startsWith(PREFIX))) ?? [];

// These are the states that the ledger has. A field that came back with a refusal has none, since it is still unsaved.
const saved = new Map();
const refusedForms = new Set();

// Text is kept with the revision that it was typed over, or else it could overwrite a colleague's newer work unseen.
function keep(form) {
  const edited = fieldsOf(form).filter((field) => stateOf(field) !== saved.get(field));
  form.toggleAttribute("data-edited", edited.length > 0);
  if (!edited.length) return forget(keyOf(form));
  const bases = ["revision", ...edited.map((field) => `was:${field.name}`)].filter((name) => form.elements[name]);
  const entry = {
    once: form.elements.once.value,
    refusedAs: refusedForms.has(form) ? refused : null, // A reload brings the same refusal again.
    fields: Object.fromEntries(edited.map((field) => [idOf(field), stateOf(field)])),
    bases: Object.fromEntries(bases.map((name) => [name, form.elements[name].value])),
  };
  store(keyOf(form), entry);
}

function restore(form) {
  form.autocomplete = "off"; // The browser's own memory would put old text over a newer revision.
  const entry = load(keyOf(form));
  const wasRefused = refused && [entry?.once, entry?.refusedAs].includes(refused);
  if (wasRefused) refusedForms.add(form);
  const restored = [];
  for (const field of fieldsOf(form)) {
    const kept = entry?.fields[idOf(field)];
    if (kept === undefined || !wasRefused) saved.set(field, stateOf(field));
    if (kept === undefined || kept === stateOf(field)) continue;
    if (field.matches("select") && ![...field.options].some((option) => option.value === kept)) continue;
    field[isChoice(field) ? "checked" : "value"] = kept;
    restored.push(field);
  }
  if (restored.length && !wasRefused) {
    for (const [name, value] of Object.entries(entry.bases)) {
      if (form.elements[name]) form.elements[name].value = value;
    }
    // If it was sent and no answer came, it may have been acted on. With the same token, the server can tell.
    if (!entry.isAnswered) form.elements.once.value = entry.once;
    announce(form);
  }
  for (const field of restored) {
    field.closest("details")?.setAttribute("open", "");
    field.dispatchEvent(new Event("input", { bubbles: true }));
  }
  if (entry && fieldsOf(form).length) keep(form);
}

function announce(form) {
  const notice = Object.assign(document.createElement("p"), { className: "notice warn split kept" });
  const discard = Object.assign(document.createElement("button"), { type: "button", className: "small" });
  discard.textContent = "Discard it";
  discard.addEventListener("click", () => {
    forget(keyOf(form));
    form.removeAttribute("data-unsaved");
    if (refused) location.assign(location.pathname + location.search); // A reload would send the form again.
    else location.reload();
  });
  notice.append("What you typed here earlier has not been sent.", discard);
  form.prepend(notice);
}

for (const key of allKeys()) {
  const entry = load(key);
  if (taken && [entry?.once, entry?.confirmedBy].includes(taken)) forget(key);
  else if ([refused, untaken].includes(entry?.once)) store(key, { ...entry, isAnswered: true });
}

// By then the page's own scripts are listening, and follow the text as it comes back.
addEventListener("DOMContentLoaded", () => {
  for (const form of document.forms) if (isKept(form)) restore(form);
});

addEventListener("input", ({ target }) => isKept(target.form) && keep(target.form));

addEventListener("submit", ({ target: form }) => {
  if (form.matches(".account")) allKeys().forEach(forget);
  // A page that asks for confirmation sends an earlier form's fields, so taking this form takes that one too.
  const earlier = form.elements.confirmed?.value;
  for (const key of earlier && isKept(form) ? allKeys() : []) {
    const entry = { ...load(key), confirmedBy: form.elements.once.value };
    if (entry.once === earlier) store(key, entry);
  }
});
