// A form whose fields are a view's filters.

const DEBOUNCE_MS = 100;

// Return the form's non-empty fields by name.
export function readFilters(form) {
  const entries = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
  return Object.fromEntries(entries.filter(([, value]) => value));
}

export function writeFilters(form, filters) {
  for (const field of form.elements) field.value = filters[field.name] ?? "";
}

// Call `onEdit` at each edit of `form`, and `onChange` once the edits pause or a field's value is committed.
export function watchFilters(form, onEdit, onChange) {
  let timer = null;
  const applyEdits = () => {
    if (timer === null) return;
    clearTimeout(timer);
    timer = null;
    if (!form.closest("section").hidden) onChange();
  };
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = () => {
    onEdit();
    clearTimeout(timer);
    timer = setTimeout(applyEdits, DEBOUNCE_MS);
  };
  form.onchange = applyEdits;
}
