// Controls, refreshing, and following the Airflow UI's theme and time zone.

const REFRESH_SECONDS = { now: 15, timeline: 60, lateness: 300 };
const VIEWS = {
  now: [() => ask("now"), drawNow],
  timeline: [async () => snapshot ?? ask("timeline", timelineQuery()), drawTimeline],
  lateness: [() => ask("lateness", { days: state.days }), drawLateness],
};
let [latest, timer] = [0, null];

async function refresh() {
  const [mine, view] = [++latest, state.view];
  const [load, draw] = VIEWS[view];
  clearTimeout(timer);
  const [data, error] = await load().then((found) => [found], (problem) => [null, problem]);
  if (mine !== latest) return;
  $("#failure").hidden = !error;
  $("#failure").textContent = error?.message ?? "";
  $(`#${view}`).classList.toggle("stale", !!error); // what is shown is no longer known to be true
  $(`#${view}`).ariaBusy = false;
  if (!snapshot) timer = setTimeout(() => document.hidden || refresh(), REFRESH_SECONDS[view] * 1000);
  if (error) return;
  if (view === "timeline" && !snapshot) {
    timeline = data;
    if (timelineQuery().start !== data.start) return refresh(); // by the server's clock, it is another day
  }
  $("#as-of").textContent = snapshot ? `As of ${fullText(data.now)}` : `Updated ${clockText(data.now)}`;
  draw(data);
  if (!snapshot) (view === "now" ? Promise.resolve(data) : ask("now")).then(countLate, () => countLate({ sources: [] }));
}

function countLate({ sources }) {
  $("#late-count").textContent = sources.length;
  $("#late-count").hidden = !sources.length;
}

/** Keeps the choices, so that Back from a task returns to the same view. */
function remember(choices) {
  Object.assign(state, choices);
  if (!snapshot) sessionStorage.setItem("delayjobs", JSON.stringify({ version: 1, ...state }));
}

function change(choices) {
  remember(choices);
  showTip(null);
  for (const tab of $$("[data-view]")) {
    tab.ariaSelected = tab.dataset.view === state.view;
    $(`#${tab.dataset.view}`).hidden = tab.dataset.view !== state.view;
  }
  $(`#${state.view}`).ariaBusy = true;
  drawToolbar();
  refresh();
}

function filter(choices) {
  remember(choices);
  drawTimeline();
}

function followTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const host = airflowWindow?.document.documentElement;
  const apply = () => document.documentElement.classList.toggle("dark", host ? host.classList.contains("dark") : dark.matches);
  if (host) new MutationObserver(apply).observe(host, { attributeFilter: ["class"] });
  dark.addEventListener("change", apply);
  apply();
}

function knownZone(zone) {
  try {
    return zone && formatter(zone, {}) && zone;
  } catch {
    return null;
  }
}

async function showHolidayLists() {
  const banners = (await ask("holiday-lists").catch(() => [])).map(({ label, last_day, ended, dag_ids }) => {
    const day = dayText(seconds(last_day) / DAY, { day: "numeric", month: "long", year: "numeric" });
    const advice = ` Add the dates that follow, for ${some(dag_ids, 3)}.`;
    return el("p.banner", el("b", `The holiday list ${label} ${ended ? "ended" : "ends"} on ${day}.`), advice);
  });
  $("#holiday-lists").replaceChildren(...banners);
  setTimeout(showHolidayLists, 3600 * 1000);
}

function start() {
  followTheme();
  if (snapshot) {
    Object.assign(state, { view: "timeline", length: "week", zone: knownZone(snapshot.zone) ?? "UTC" });
    state.day = dayOf(Math.min(Math.max(snapshot.now, snapshot.opens_at), snapshot.end - 1));
  } else {
    const airflowZone = localStorage.getItem("timezone")?.replaceAll('"', "");
    state.zone = knownZone(airflowZone) ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
    const { version, ...kept } = JSON.parse(sessionStorage.getItem("delayjobs")) ?? {};
    if (version === 1) Object.assign(state, kept);
    showHolidayLists();
  }
  const zones = new Set([state.zone, "UTC", ...Intl.supportedValuesOf("timeZone")]);
  $("#zone").append(...[...zones].map((zone) => new Option(zone.replaceAll("_", " "), zone)));
  $("#search").value = state.search;
  $("#paused").checked = state.paused;

  const on = (selector, type, act) => $$(selector).forEach((node) => node.addEventListener(type, () => act(node)));
  on("[data-view]", "click", ({ dataset }) => change({ view: dataset.view }));
  on("[data-length]", "click", ({ dataset }) => change({ length: dataset.length }));
  on("[data-days]", "click", ({ dataset }) => change({ days: +dataset.days }));
  on("#earlier", "click", () => change({ day: chosenDay() - LENGTHS[state.length].days }));
  on("#later", "click", () => change({ day: chosenDay() + LENGTHS[state.length].days }));
  on("#today", "click", () => change({ day: null }));
  on("#zone", "change", ({ value }) => change({ zone: value }));
  on("#paused", "change", ({ checked }) => change({ paused: checked }));
  on("#search", "input", ({ value }) => filter({ search: value }));
  on("#tag", "change", ({ value }) => filter({ tag: value }));
  document.addEventListener("click", ({ target }) => target.closest("#download summary") || ($("#download").open = false));
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  change({});
}

start();
