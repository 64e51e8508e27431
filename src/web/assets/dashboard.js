// Keeps the page current, says when it no longer is, and sends the operator's commands.

// The hub speaks at least every six seconds.
const SILENCE_MS = 15000;
const RETRY_MS = 2000;
// Ages grow, and budget windows open, with nothing changing.
const OLDEST_MS = 30000;
const NOTICE_MS = 10000;

/** @type {EventSource | undefined} */
let events;
let [watchdog, noticeTimer, fetchedAt] = [0, 0, 0];
let [isFetching, isOutdated, isAsking] = [false, false, false];

/** @param {string} id */
function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @param {string} html */
const parse = (html) => new DOMParser().parseFromString(html, "text/html");

/** @param {Node | null} node */
const idOf = (node) => (node instanceof Element ? node.getAttribute("id") : null);

/**
 * Changes `old` in place to match `fresh`, so that scroll, focus and selection survive.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.id === "live") return;
  // Whether a panel is open is the reader's choice.
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map(idOf));
  const kept = new Map();
  for (const node of [...old.children].filter(idOf)) {
    if (ids.has(idOf(node))) kept.set(idOf(node), node);
    else node.remove();
  }
  let place = old.firstChild;
  for (const node of wanted) {
    const twin = idOf(node) ? kept.get(idOf(node)) : !idOf(place) && place;
    if (twin?.nodeName !== node.nodeName) {
      old.insertBefore(node, place);
      continue;
    }
    if (twin === place) place = twin.nextSibling;
    else old.insertBefore(twin, place);
    morph(twin, node);
  }
  while (place) {
    const gone = place;
    place = place.nextSibling;
    gone.remove();
  }
}

/** @param {boolean} isLive */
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
      const start = Date.now();
      const reply = await fetch(location.href, { signal: AbortSignal.timeout(SILENCE_MS) });
      if (reply.redirected) return location.reload();
      const page = parse(await reply.text());
      const [fresh, focused] = [page.getElementById("app"), document.activeElement];
      if (!fresh) return lose();
      morph(byId("app"), fresh);
      // Moving an element takes its focus.
      if (focused !== document.activeElement && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
      document.title = page.title;
      fetchedAt = Date.now();
      setLive(true);
      // A page that is slow to make must not keep the hub busy.
      await new Promise((resolve) => setTimeout(resolve, 3 * (fetchedAt - start)));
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
  asking.then(
    (reply) => reply.redirected && location.reload(),
    () => {},
  );
}

/** @param {Event} [event] */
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

/**
 * A refusal stays until it is dismissed.
 * @param {string} text
 */
function notify(text, isRefusal = false) {
  const notice = byId("notice");
  notice.firstElementChild?.replaceChildren(text);
  notice.classList.toggle("refused", isRefusal);
  notice.hidden = false;
  clearTimeout(noticeTimer);
  if (!isRefusal) noticeTimer = setTimeout(() => notice.toggleAttribute("hidden", true), NOTICE_MS);
}

/**
 * Gives nothing, and says why, if the hub refuses.
 * @param {string} path
 * @param {object} body
 */
async function post(path, body) {
  const headers = { "Content-Type": "application/json", "X-CSRF-Token": byId("app").dataset.csrf ?? "" };
  const reply = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (reply.ok) return reply;
  notify(`Not done: ${await reply.text()}`, true);
}

/**
 * The command is taken before the question is asked, so that an update cannot swap it for another.
 * @param {DOMStringMap} order
 * @param {Node | string} question
 * @param {string} label
 */
async function send({ command = "", route = "/api/v1/rollout", omitted = "" }, question, label) {
  const [dialog, name] = [byId("confirm"), document.querySelector("input#by")];
  if (!(dialog instanceof HTMLDialogElement)) return;
  byId("question").replaceChildren(question);
  byId("yes").textContent = label;
  if (name instanceof HTMLInputElement) name.value = localStorage.operator ?? "";
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (dialog.returnValue !== "yes") return;
  const by = name instanceof HTMLInputElement ? name.value.trim() : undefined;
  if (by) localStorage.operator = by;
  const answer = await (await post(route, { ...JSON.parse(command), by }))?.json();
  if (answer) report(answer, omitted);
}

/**
 * @typedef {{name: string, error?: string, hold?: string, changes: {state: string}[], zone?: {leftAlone: object}}} Outcome
 * @param {{done?: {message: string}[], clusters?: Outcome[]}} answer
 * @param {string} omitted the clusters that the command was not sent to
 */
function report({ done, clusters = [] }, omitted) {
  if (done) return notify([...new Set(done.map((it) => it.message))].join("; "));
  const unfinished = clusters.flatMap(({ name, error, hold, changes, zone }) => {
    const [pool] = Object.keys(zone?.leftAlone ?? {});
    const why = error ?? hold ?? changes.find((it) => it.state !== "done")?.state ?? (pool && `pool ${pool} is left alone`);
    return why ? [`${name} (${why})`] : [];
  });
  if (omitted) unfinished.unshift(`${omitted} (no plan)`);
  if (unfinished.length === 0) notify("Done.");
  else notify(`Not done in ${unfinished.slice(0, 5).join("; ")}${unfinished.length > 5 ? ", and others" : ""}.`, true);
}

/** @param {object} fields */
async function preview(fields, route = "/rollout/preview") {
  notify("Working out the plan…");
  const reply = await post(route, fields);
  if (reply) byId("notice").hidden = true;
  const question = reply && parse(await reply.text()).querySelector("div");
  if (question) await send(question.dataset, question, question.dataset.label ?? "");
}

/**
 * Selected too, since a page served over plain HTTP has no clipboard.
 * @param {Element} text
 */
async function copy(text) {
  getSelection()?.selectAllChildren(text);
  await navigator.clipboard?.writeText(text.textContent);
  notify(navigator.clipboard ? "Copied." : "Selected, for you to copy.");
}

/**
 * One at a time, or a Yes to one question would answer the other too.
 * @param {() => Promise<void>} task
 */
async function alone(task) {
  if (isAsking) return;
  isAsking = true;
  try {
    await task();
  } catch (error) {
    notify(`It may not have been done: ${error}`, true);
  } finally {
    isAsking = false;
  }
}

/** @param {HTMLButtonElement} button */
async function press({ dataset, id, classList, textContent, previousElementSibling }) {
  if (dataset.command) await send(dataset, dataset.question ?? "", textContent);
  if (dataset.preview) await preview(JSON.parse(dataset.preview), dataset.route);
  if ("dismiss" in dataset) byId("notice").hidden = true;
  if (classList.contains("copy") && previousElementSibling) await copy(previousElementSibling);
  if (id === "sign-out") await post("/sign-out", {}).then(() => location.assign("/sign-in"));
}

/**
 * The parts of a map or a chart have no text of their own.
 * @param {Event} event
 */
function showTip({ target }) {
  const [tip, part] = [byId("tip"), target instanceof Element && target.closest("[data-roving] > [aria-label]")];
  tip.hidden = !part;
  if (!part) return;
  tip.textContent = part.getAttribute("aria-label");
  const { left, right, top, bottom } = part.getBoundingClientRect();
  const centred = (left + right - tip.offsetWidth) / 2;
  tip.style.left = `${Math.max(4, Math.min(centred, document.body.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${top > tip.offsetHeight + 12 ? top - tip.offsetHeight - 6 : bottom + 6}px`;
}

/**
 * A map or a chart is one stop for the Tab key, and the arrow keys move within it.
 * @param {KeyboardEvent} event
 */
function useKey(event) {
  const { target, key } = event;
  if (!(target instanceof Element) || event.altKey || event.ctrlKey || event.metaKey) return;
  if (key === "Escape") byId("tip").hidden = true;
  const isInGroup = target.matches("[data-roving] > *");
  const [before, after] = isInGroup ? [target.previousElementSibling, target.nextElementSibling] : [];
  const next = { ArrowLeft: before, ArrowRight: after, "/": !target.matches("input") && byId("search") }[key];
  if (!(next instanceof HTMLElement || next instanceof SVGElement)) return;
  event.preventDefault();
  next.focus();
}

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("button");
  if (button && !button.form) alone(() => press(button));
});
document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement && "preview" in event.target.dataset)) return;
  event.preventDefault();
  const fields = Object.fromEntries(new FormData(event.target));
  alone(() => preview(fields));
});
document.addEventListener("mouseover", showTip);
document.addEventListener("focusin", showTip);
document.addEventListener("keydown", useKey);
document.addEventListener("visibilitychange", listen);
// After Back, a form must say what the URL says, and not what was typed last.
addEventListener("pageshow", () => {
  for (const form of document.forms) form.reset();
});

// The hub writes every time in this zone.
// biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs HTTPS.
document.cookie = `fleetwright-time-zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/; max-age=31536000; samesite=lax`;
listen();
