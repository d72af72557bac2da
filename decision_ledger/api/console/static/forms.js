// Manners for every form. Each works without them.

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) {
    event.preventDefault();
  } else if (form.method === "post" && !("download" in form.dataset)) {
    form.ariaBusy = "true"; // so that a second click or key press is not a second answer
  }
});

// The Back button can bring a page back just as it was left.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.ariaBusy = null;
});

// Leaving a note or a draft that has not been sent needs a second thought.
addEventListener("input", ({ target }) => {
  if (target.matches("textarea")) target.form.toggleAttribute("data-unsaved", target.value !== "");
});
addEventListener("beforeunload", (event) => {
  if (document.querySelector("[data-unsaved]:not([aria-busy])")) event.preventDefault();
});

// Blank filters stay out of the address, which people share.
addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) {
    if (value === "") formData.delete(name);
  }
});
