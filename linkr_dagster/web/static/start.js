// The column check of Find duplicates.
document.querySelector("[data-quick-start]")?.addEventListener("change", ({ target, currentTarget: form }) => {
  if (target.matches("select[data-reread]")) return form.requestSubmit(form.querySelector("[value=update]"));
  if (!target.name.startsWith("type.")) return;
  // Columns that are lined up share one type.
  const getField = (typeSelect) => form.elements[typeSelect.name.replace("type.", "field.")]?.value;
  for (const select of form.querySelectorAll("[name^='type.']")) {
    if (getField(target) && getField(select) === getField(target)) select.value = target.value;
  }
});
