// Answering by keyboard, and what keeps a key from answering by accident.

const SETTLING_MS = 600;
const WORD_MS = 400;

let choices, finder, rejecting, note, outcomes;

// An item that has taken another's place by itself cannot be answered at once: that would be the second half of a
// double press. Each press that is ignored starts the wait again, so drumming on a key answers nothing either.
let settling;

function settle() {
  clearTimeout(settling);
  choices.classList.add("settling");
  settling = setTimeout(() => choices?.classList.remove("settling"), SETTLING_MS);
}

function type(field, text) {
  field.focus();
  field.setRangeText(text, field.value.length, field.value.length, "end");
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

function act(key) {
  const target = document.querySelector(`[data-keys~="${CSS.escape(key.toLowerCase())}"]`);
  if (!target) return false;
  if (target.matches("textarea, input")) target.focus();
  else if (!choices?.contains(target)) target.click();
  else if (choices.matches(".settling")) settle();
  else if (!choices.disabled) target.click();
  return true;
}

// This letter may yet turn out to begin a word: an R that awaits its Enter, or the start of an outcome's name.
let pending = "";
let waiting;

function forget() {
  clearTimeout(waiting);
  pending = "";
}

function press(key) {
  const field = finder ?? note;
  if (pending) {
    const word = pending + key;
    if (rejecting) rejecting.open = false;
    forget();
    type(field, word);
  } else if (finder && /\p{L}/u.test(key) && outcomes.some((each) => nameOf(each).startsWith(key.toLowerCase()))) {
    pending = key;
    waiting = setTimeout(() => {
      forget();
      if (!act(key)) type(finder, key);
    }, WORD_MS);
  } else if (!act(key) && field && (finder || !/\d/.test(key))) {
    type(field, key);
  }
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("textarea, input, select")) {
    if (key === "Escape") target.blur();
  } else if (event.repeat || choices?.form.ariaBusy) {
    // A key that is held down, or pressed while an answer is on its way, must not act on what nobody has read.
    if (key === "Enter") event.preventDefault();
  } else if (key === "Escape" && rejecting?.open) {
    rejecting.open = false;
    forget();
  } else if (key.length === 1 && (key !== " " || pending)) {
    event.preventDefault();
    press(key);
    if (rejecting?.open && key.toLowerCase() === "r") pending = key;
  }
});

function toggleRejecting(event) {
  event.preventDefault();
  rejecting.open = !rejecting.open;
  if (rejecting.open) rejecting.querySelector("button").focus();
  else forget();
}

// Finding one of many outcomes

function nameOf(button) {
  return button.dataset.outcome.toLowerCase().replaceAll(/[\s_-]+/g, " ");
}

function rank(button, wanted) {
  const name = nameOf(button);
  const tests = [name === wanted, button.dataset.number === wanted, name.startsWith(wanted), name.includes(wanted)];
  return tests.indexOf(true);
}

function offerFinder() {
  const found = document.getElementById("found");
  let best;
  finder.closest("label").hidden = false;
  finder.addEventListener("input", () => {
    const wanted = finder.value.toLowerCase().replaceAll(/[\s_-]+/g, " ").trim();
    const matches = outcomes.filter((each) => rank(each, wanted) >= 0);
    best = wanted ? matches.toSorted((one, other) => rank(one, wanted) - rank(other, wanted))[0] : undefined;
    for (const each of outcomes) {
      each.hidden = !matches.includes(each);
      each.classList.toggle("best", each === best);
    }
    best?.scrollIntoView({ block: "nearest" });
    found.textContent = best ? `Enter takes “${best.dataset.outcome}”` : wanted && "No outcome matches";
  });
  finder.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    if (choices.matches(".settling")) settle();
    else if (!event.repeat) best?.click();
  });
}

function begin() {
  [choices, finder, rejecting] = ["choices", "finder", "rejecting"].map((id) => document.getElementById(id));
  note = choices?.form.elements.note;
  outcomes = [...document.querySelectorAll("[data-outcome]")];
  forget();
  if (choices && (choices.matches(".settling") || location.hash === "#arrived")) settle();
  rejecting?.querySelector("summary").addEventListener("click", toggleRejecting);
  if (finder) offerFinder();
}

begin();
addEventListener("advanced", begin);
