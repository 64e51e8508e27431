// Keeps the page current, says when it no longer is, and sends the operator's commands.

// The hub speaks at least every six seconds.
const SILENCE_MS = 15000;
const RETRY_MS = 2000;
// Ages grow, and budget windows open, with nothing changing.
const OLDEST_MS = 30000;

const byId = (id) => document.getElementById(id);
let events, watchdog, noticeTimer;
let [isFetching, isOutdated, fetchedAt] = [false, false, 0];

// Changes `old` in place to match `fresh`, so that scroll, focus and selection survive.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  // Whether a panel is open is the reader's choice.
  const isOurs = (name) => name !== "open";
  for (const name of old.getAttributeNames().filter(isOurs)) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (isOurs(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  const kept = new Map();
  for (const node of [...old.children].filter((node) => node.id)) {
    if (ids.has(node.id)) kept.set(node.id, node);
    else node.remove();
  }
  let place = old.firstChild;
  for (const node of wanted) {
    const isAlike = place && !place.id && place.nodeName === node.nodeName;
    const twin = node.id ? kept.get(node.id) : isAlike && place;
    if (twin && twin === place) place = place.nextSibling;
    else old.insertBefore(twin || node, place);
    if (twin) morph(twin, node);
  }
  while (place) {
    const gone = place;
    place = place.nextSibling;
    gone.remove();
  }
}

function setLive(isLive) {
  byId("offline").hidden = isLive;
  byId("live").textContent = isLive ? "Live" : "Not connected";
}

async function refresh() {
  isOutdated = true;
  if (isFetching) return;
  isFetching = true;
  try {
    while (isOutdated) {
      isOutdated = false;
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(SILENCE_MS) });
      if (reply.redirected) return location.reload();
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
      const focused = document.activeElement;
      morph(byId("main"), fresh.getElementById("main"));
      // Moving an element takes its focus.
      if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
      document.title = fresh.title;
      fetchedAt = Date.now();
      setLive(true);
    }
  } catch {
    lose();
  } finally {
    isFetching = false;
  }
}

function lose() {
  setLive(false);
  events?.close();
  clearTimeout(watchdog);
  watchdog = setTimeout(listen, RETRY_MS);
  // A session that has ended looks the same to the stream as a hub that is down.
  const asking = fetch(location.href, { method: "HEAD", signal: AbortSignal.timeout(RETRY_MS) });
  asking.then((reply) => reply.redirected && location.reload(), () => {});
}

function heard(event) {
  clearTimeout(watchdog);
  watchdog = setTimeout(lose, SILENCE_MS);
  if (event?.type === "change" || (event && Date.now() - fetchedAt > OLDEST_MS)) refresh();
}

// A browser allows a host only a few connections, so a hidden tab holds none.
function listen() {
  events?.close();
  clearTimeout(watchdog);
  if (document.hidden) return;
  events = new EventSource("/api/v1/events");
  events.addEventListener("change", heard);
  events.addEventListener("alive", heard);
  events.addEventListener("again", listen);
  events.addEventListener("error", lose);
  heard();
}

function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (byId("notice").hidden = true), 10000);
}

function post(path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": byId("main").dataset.csrf ?? "" };
  return fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
}

function isConfirmed(question, label) {
  const dialog = byId("confirm");
  byId("question").textContent = question;
  byId("yes").textContent = label;
  if (byId("by")) byId("by").value = localStorage.operator ?? "";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

// The command is taken before the question is asked, so that an update cannot swap it for another.
async function send({ command, question }, label) {
  if (!(await isConfirmed(question, label))) return;
  const by = byId("by")?.value;
  if (by) localStorage.operator = by;
  const reply = await post("/api/v1/rollout", { ...JSON.parse(command), by });
  if (!reply.ok) return notify(`Not done: ${await reply.text()}`);
  notify((await reply.json()).done.map((done) => done.message).join("; "));
}

// Selected too, since a page served over plain HTTP has no clipboard.
async function copy(text) {
  getSelection().selectAllChildren(text);
  await navigator.clipboard?.writeText(text.textContent);
  notify(navigator.clipboard ? "Copied." : "Selected, for you to copy.");
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("button");
  try {
    if (button?.dataset.command) await send(button.dataset, button.textContent);
    if (button?.classList.contains("copy")) await copy(button.previousElementSibling);
    if (button?.id === "sign-out") await post("/sign-out").then(() => location.assign("/sign-in"));
  } catch (error) {
    notify(`It may not have been done: ${error.message}`);
  }
});
document.addEventListener("visibilitychange", listen);
listen();
