// Keeps the page current, and says when it no longer is.
const EVERY_MS = 2000;
const PATIENCE_MS = 5000;

// The panels that the reader has opened or closed, which an update must not undo.
const chosen = new Map();
let shown;

document.addEventListener("click", (event) => {
  const panel = event.target.closest("summary")?.parentElement;
  if (panel) chosen.set(panel.id, !panel.open);
});

function show(html) {
  const next = new DOMParser().parseFromString(html, "text/html");
  const focused = document.activeElement?.closest("details")?.id;
  for (const [id, open] of chosen) next.getElementById(id)?.toggleAttribute("open", open);
  document.title = next.title;
  document.querySelector("main").replaceWith(next.querySelector("main"));
  document.getElementById(focused)?.querySelector("summary").focus({ preventScroll: true });
}

async function refresh() {
  const offline = document.getElementById("offline");
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (!reply.ok) throw new Error(reply.statusText);
    const html = await reply.text();
    if (html !== shown) show(html);
    shown = html;
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
  setTimeout(refresh, EVERY_MS);
}

setTimeout(refresh, EVERY_MS);
