// An editor's buttons work without this. With it, the page keeps its scroll position, open sections and a typed password.
{
  let pending = Promise.resolve();
  const getById = (id) => (id ? document.getElementById(id) : null);
  const serializeForm = (form) => new URLSearchParams(new FormData(form));

  async function submitAction(action) {
    const form = getById("editor");
    const body = serializeForm(form);
    const submittedBody = String(body);
    body.set("action", action);
    form.setAttribute("aria-busy", "true");
    getById("state").textContent = "Working…";
    let updatedForm, page;
    try {
      const response = await fetch(form.getAttribute("action"), { method: "POST", body });
      page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (response.redirected) {
        // The request has consumed the flash message, so show this response instead of loading the page again.
        history.replaceState(null, "", response.url);
        document.title = page.title;
        document.body.replaceWith(page.body);
        scrollTo(0, 0);
        return;
      }
      updatedForm = page.getElementById("editor");
    } catch {
      // Reported below.
    }
    form.removeAttribute("aria-busy");
    if (!updatedForm) {
      getById("state").textContent = `Not saved: ${page?.querySelector("main p")?.textContent ?? "no answer. Try again."}`;
      return;
    }
    // The form changed during the request, so resubmit it instead of discarding the input.
    if (String(serializeForm(form)) !== submittedBody) return submitAction(action);
    const { id } = document.activeElement;
    const password = getById("password")?.value;
    const openSectionIds = [...form.querySelectorAll("details[open]")].map((section) => section.id);
    form.replaceWith(updatedForm);
    document.querySelector(".flash")?.remove();
    for (const sectionId of openSectionIds) getById(sectionId)?.setAttribute("open", "");
    if (password) getById("password").value = password;
    const addedControl = action.startsWith("add:") && getById(action.slice(4)).querySelector(":scope > .items > :last-child :is(input, select)");
    const parentNode = action.includes(":") && getById(action.split(":")[1].replace(/-\d+$/, ""));
    (addedControl || getById(id) || parentNode || updatedForm).focus({ preventScroll: !addedControl });
    if (getById("panel-1") && getComputedStyle(updatedForm.querySelector("aside")).position === "static") getById("panel-1").focus();
  }

  document.addEventListener("submit", (event) => {
    const button = event.submitter;
    if (event.target.id !== "editor" || event.defaultPrevented || "leaves" in button.dataset) return;
    event.preventDefault();
    // A list index may be stale once the pending response arrives.
    if (button.value.includes(":") && event.target.hasAttribute("aria-busy")) return;
    pending = pending.then(() => submitAction(button.value));
  });

  document.addEventListener("change", (event) => {
    if (event.target.matches(".editor [data-refresh]")) getById("refresh").click();
  });

  // A list of words always ends with an empty control.
  document.addEventListener("input", ({ target }) => {
    if (!target.matches(".editor .words > :last-child") || !target.value) return;
    const emptyControl = target.cloneNode(true);
    const number = target.parentNode.children.length + 1;
    emptyControl.value = "";
    emptyControl.id = target.id.replace(/\d+$/, number);
    emptyControl.ariaLabel = target.ariaLabel.replace(/\d+$/, number);
    target.after(emptyControl);
  });
}
