{
  // Member rows collapse under their entity. Expand all and Collapse all persist in sessionStorage.
  const foldAll = (foldState) => {
    for (const toggle of document.querySelectorAll("[data-fold=one]")) toggle.setAttribute("aria-expanded", foldState === "open");
  };
  foldAll(sessionStorage.getItem("fold") ?? "open");
  document.addEventListener("click", (event) => {
    const button = event.target.closest("[data-fold]");
    if (button?.dataset.fold === "one") {
      button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") === "false");
    } else if (button) {
      sessionStorage.setItem("fold", button.dataset.fold);
      foldAll(button.dataset.fold);
    }
  });

  const selected = document.querySelector("form#selected");
  if (selected) {
    const updateSelectionCount = () => {
      const count = new FormData(selected).getAll("record").length;
      selected.querySelector("[data-count]").textContent = count;
      for (const button of selected.querySelectorAll("[data-least]")) {
        button.disabled = count < button.dataset.least || count > (button.dataset.most ?? count);
      }
    };
    document.addEventListener("change", updateSelectionCount);
    addEventListener("pageshow", updateSelectionCount);
    updateSelectionCount();
  }

  // An action returns to the same page, at the same scroll offset. A second submission before then is ignored.
  if (document.querySelector(".steward")) {
    let isSubmitted = false;
    const [savedUrl, scrollOffset] = JSON.parse(sessionStorage.getItem("scrollPosition") ?? "[]");
    sessionStorage.removeItem("scrollPosition");
    if (savedUrl === location.href) scrollTo(0, scrollOffset);
    addEventListener("pageshow", () => (isSubmitted = false));
    addEventListener("submit", (event) => {
      if (event.defaultPrevented || event.target.method !== "post") return;
      if (isSubmitted) event.preventDefault();
      isSubmitted = true;
      sessionStorage.setItem("scrollPosition", JSON.stringify([location.href, scrollY]));
    });
  }
}
