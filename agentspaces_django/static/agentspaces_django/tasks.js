// Conveniences. Every page works without them.
"use strict";

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-tick-all]")) {
    for (const box of target.form.querySelectorAll("[type=checkbox][name=id]")) box.checked = target.checked;
  }
});
