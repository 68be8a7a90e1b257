// Keys, and parts that keep themselves fresh. Every page works without this.

const isField = (element) => element.matches("textarea, select, input:not([type=checkbox], [type=radio])");
const isShown = (element) => element.getClientRects().length > 0;

function step(direction) {
  const stops = [...document.querySelectorAll("[data-step]")].filter(isShown);
  const here = stops.indexOf(document.activeElement);
  const next = here < 0 ? stops.find((stop) => stop.getBoundingClientRect().top > 0) : stops[here + direction];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.isComposing) return;
  if (isField(event.target)) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  // Some layouts need Alt to type a bracket, but Alt with a letter or digit belongs to the browser.
  if (event.altKey && /^\w$/.test(event.key)) return;
  if (event.key === "j" || event.key === "k") return step(event.key === "j" ? 1 : -1);
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  // A key that is held down must not label one session after another.
  if (!target || event.repeat) return;
  event.preventDefault();
  if (isField(target)) target.focus();
  else target.click();
});

let sending = false;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (sending) event.preventDefault();
  sending = true;
  document.body.setAttribute("aria-busy", "true");
});
window.addEventListener("pageshow", () => {
  sending = false;
  document.body.removeAttribute("aria-busy");
});

for (const button of document.querySelectorAll("[data-copy]")) {
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
  });
}

document.querySelector("[data-expand]")?.addEventListener("click", () => {
  const folds = [...document.querySelectorAll(".transcript details")];
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
});

// A live part is replaced by its newer self. Once the page no longer has it, what it waited for has happened.
async function refresh(id) {
  const began = performance.now();
  const response = document.hidden || sending ? null : await fetch(location.href).catch(() => null);
  if (response?.ok) {
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id);
    const shown = document.getElementById(id);
    if (!fresh && !sending) return location.reload();
    const inUse = shown.contains(document.activeElement) || !getSelection().isCollapsed;
    if (fresh && !inUse && !fresh.isEqualNode(shown)) shown.replaceWith(fresh);
  }
  // The longer the server took, the longer it is left alone.
  setTimeout(refresh, 2000 + Math.min(30 * (performance.now() - began), 30000), id);
}
for (const part of document.querySelectorAll("[data-live]")) setTimeout(refresh, 1000, part.id);
