// Shared helpers. page.py concatenates the scripts of this folder into one module.

const $ = (selector) => document.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];
const snapshot = JSON.parse($("#snapshot").textContent);
const airflowRoot = location.pathname.replace(/delayjobs\/$/, "");
const state = {
  view: "now", zone: "UTC", airflowZone: null, length: "day", day: null, days: 30, search: "", tag: "", paused: false,
  period: "day", reportDay: null, reportSearch: "",
};

/** Create an element from "tag.class.class". Children that are strings become text, never markup. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share) => `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(4)}%`;
const empty = (title, ...advice) => el("div.empty", el("h2", title), el("p", ...advice));

/** The keys of the sections that the user has opened, so that they stay open after a refresh. */
const openSections = new Set();

function keepOpen(node, key) {
  node.open = openSections.has(key);
  node.addEventListener("toggle", () => (node.open ? openSections.add(key) : openSections.delete(key)));
  return withKey(node, key);
}

/** List the first names, with a button that shows the rest. A name is a string or a link. */
function truncatedList(names, limit, key) {
  const listed = (part) => part.flatMap((name, index) => (index ? [", ", name] : [name]));
  if (names.length <= limit || openSections.has(key)) return el("span", listed(names));
  const more = withKey(el("button.more", `and ${names.length - limit} more`), key);
  const list = el("span", listed(names.slice(0, limit)), " ", more);
  more.addEventListener("click", () => {
    openSections.add(key);
    list.replaceChildren(...listed(names));
  });
  return list;
}

const tableHead = (names) => el("thead", el("tr", names.map((name) => el("th", name))));

/** Build a row. Each cell's title is its column's name, which a narrow screen shows instead of the header. */
const tableRow = (title, names, cells) =>
  el("tr", title, cells.map((cell, index) => Object.assign(el("td", cell), { title: names[index] })));

function setPressed(buttons, isPressed) {
  for (const button of $$(buttons)) button.setAttribute("aria-pressed", isPressed(button.dataset));
}

async function fetchApi(path, parameters = {}, body) {
  const headers = { "Content-Type": "application/json", "X-Requested-With": "delayjobs" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, options).catch(() => {
    throw new Error("Airflow's API server is not responding.");
  });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error("Your Airflow login has ended. Reload the page to log in.");
  const { detail } = await response.json().catch(() => ({}));
  throw new Error(typeof detail === "string" ? detail : `Airflow answered ${response.status}. See the API server's log.`);
}

/** The Airflow UI's window, if this page is in its frame. */
const airflowWindow = (() => {
  try {
    return parent !== window && parent.document ? parent : null;
  } catch {
    return null;
  }
})();

/** Link a node to the Airflow UI. In Airflow's frame, this must use its router, and only its window may open a tab. */
function linkTo(node, ...path) {
  node.href = airflowRoot + path.map(encodeURIComponent).join("/");
  const follow = (event) => {
    if (!airflowWindow || event.button > 1) return;
    event.preventDefault();
    if (event.button || event.ctrlKey || event.metaKey || event.shiftKey) return airflowWindow.open(node.href, "_blank", "noopener");
    const { history, PopStateEvent } = airflowWindow;
    history.pushState({ idx: (history.state?.idx ?? 0) + 1 }, "", node.href);
    airflowWindow.dispatchEvent(new PopStateEvent("popstate", { state: history.state }));
  };
  node.addEventListener("click", follow);
  node.addEventListener("auxclick", follow);
  return node;
}

// Tooltips, shown on hover and on focus. Each mark has a function that returns [title, [label, text], ...].

const tooltips = new WeakMap();

function addTooltip(node, describe) {
  tooltips.set(node, describe);
  node.classList.add("mark");
  node.tabIndex = -1;
  return node;
}

function showTip(node, x) {
  const tip = $("#tip");
  tip.hidden = !node;
  if (!node) return;
  const [title, ...facts] = tooltips.get(node)().filter(Boolean);
  node.setAttribute("aria-label", [title, ...facts.map((fact) => fact.join(": "))].join(". "));
  tip.replaceChildren(el("strong", title), el("dl", facts.flatMap(([name, text]) => [el("dt", name), el("dd", text)])));
  const box = node.getBoundingClientRect();
  const left = (x ?? box.left + box.width / 2) - tip.offsetWidth / 2;
  const below = box.bottom + 8 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(8, Math.min(left, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${below ? box.bottom + 8 : box.top - tip.offsetHeight - 8}px`;
}

/** Move the focus between marks with the arrow keys. The Tab key stops only once in each track. */
function moveFocus(event) {
  const mark = event.target.closest(".mark");
  if (event.key === "Escape") showTip(null);
  if (!mark) return;
  const track = mark.closest(".track");
  const marks = $$(".mark", track);
  const index = marks.indexOf(mark);
  let next = { ArrowLeft: marks[index - 1], ArrowRight: marks[index + 1], Home: marks[0], End: marks.at(-1) }[event.key];
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (step) {
    const tracks = $$(".track", track.closest("main"));
    const distance = (other) => Math.abs(other.offsetLeft - mark.offsetLeft);
    for (let row = tracks.indexOf(track) + step; tracks[row] && !next; row += step) {
      tracks[row].draw?.();
      next = $$(".mark", tracks[row]).sort((a, b) => distance(a) - distance(b))[0];
    }
  }
  if (next) {
    event.preventDefault();
    next.focus();
  }
}

const focusedMark = () => document.activeElement.closest(".mark");
document.addEventListener("keydown", moveFocus);
document.addEventListener("pointermove", (event) => showTip(event.target.closest(".mark"), event.clientX));
document.addEventListener("focusin", () => showTip(focusedMark()));
document.addEventListener("scroll", () => showTip(focusedMark()), true);
document.documentElement.addEventListener("pointerleave", () => showTip(null));

// Keeping the keyboard focus. A control is identified by its ancestors' keys, and then by its own label.

/** Give a node a key that stays the same across refreshes, and is unique within its keyed parent. */
function withKey(node, ...key) {
  node.dataset.key = JSON.stringify(key);
  return node;
}

/** A summary's text includes times and counts, which change. Its keyed parent has only one summary. */
const labelOf = (control) => (control.matches("summary") ? "" : control.dataset.key ?? control.href ?? control.textContent);

/** Return a function that focuses the replacement of the control in `root` that has the focus now. */
function rememberFocus(root) {
  const focused = document.activeElement;
  if (focused === root || !root.contains(focused)) return () => {};
  const keys = [];
  for (let node = focused.parentElement; node !== root; node = node.parentElement) if (node.dataset.key) keys.unshift(node.dataset.key);
  return () => {
    let [parent, isFound] = [root, true];
    for (const key of keys) {
      const child = isFound && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
      [parent, isFound] = [child || parent, !!child];
    }
    const same = isFound && $$("a, summary, button, .mark", parent).find((control) => labelOf(control) === labelOf(focused));
    // If the control is gone, the focus stays nearby, but never moves to an action's button.
    const nearby = parent !== root && parent.querySelector("summary, .opener, a, .mark");
    if (!same && !nearby) root.tabIndex = -1;
    (same || nearby || root).focus({ preventScroll: true });
  };
}

/** Replace the children of `root` with what `build` returns, and keep the keyboard focus. */
function redraw(root, build) {
  const restoreFocus = rememberFocus(root);
  root.replaceChildren(...[build()].flat().filter(Boolean));
  restoreFocus();
}
