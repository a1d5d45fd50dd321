"use strict";

// A shortcut key clicks the first visible control that names it in `data-key`, unless the user is typing.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || localStorage.keys === "false") return;
  if (event.target.closest("textarea, select, input:not([type=checkbox], [type=radio])")) return;
  const control = [...document.querySelectorAll("[data-key]")].find(
    (element) => element.dataset.key.toLowerCase() === event.key.toLowerCase() && element.offsetParent !== null,
  );
  if (control) {
    event.preventDefault();
    control.focus();
    control.click();
  }
});

document.addEventListener("click", (event) => {
  if (event.target.closest("[data-back]")) history.back();
});

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// On a narrow screen a card may scroll sideways, and not every browser lets the keyboard reach it then.
const overflowObserver = new ResizeObserver((cards) => {
  for (const { target } of cards) if (target.scrollWidth > target.clientWidth) target.tabIndex = 0;
});
for (const card of document.querySelectorAll(".card")) overflowObserver.observe(card);

const shortcutsCheckbox = document.getElementById("keys");
if (shortcutsCheckbox) {
  shortcutsCheckbox.checked = localStorage.keys !== "false";
  shortcutsCheckbox.onchange = () => (localStorage.keys = shortcutsCheckbox.checked);
}

// A response cannot preselect files, so the form of a rejected upload reuses the existing file input.
document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-upload]")) return;
  event.preventDefault();
  const body = new FormData(form);
  Object.assign(form.querySelector("button"), { disabled: true, textContent: "Reading…" });
  const response = await fetch(form.action, { method: "POST", body }).catch(() => null);
  if (response?.redirected) return location.assign(response.url);
  const updated = new DOMParser().parseFromString(await response?.text(), "text/html").querySelector("[data-upload]");
  if (!updated) return form.submit();
  form.replaceWith(updated);
  updated.querySelector("[type=file]").replaceWith(form.querySelector("[type=file]"));
  updated.querySelector(".problem").focus();
});
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("[data-upload]") && location.reload());

// An element with `data-live` is polled and replaced until the new element no longer has the attribute.
async function pollLiveElement() {
  const current = document.querySelector("[data-live]");
  if (!current) return;
  try {
    const response = await fetch(location.href);
    const updated = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(current.id);
    if (!updated) return location.reload();
    if (updated.dataset.onward) return location.replace(updated.dataset.onward);
    if (updated.outerHTML !== current.outerHTML) current.replaceWith(updated);
  } finally {
    setTimeout(pollLiveElement, 500);
  }
}
setTimeout(pollLiveElement, 500);
