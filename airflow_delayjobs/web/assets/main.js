// Controls, refreshing, and following the Airflow UI's theme and time zone.

const REFRESH_SECONDS = { now: 15, timeline: 60, lateness: 300, reports: 60 };
const VIEWS = {
  now: [() => ask("now"), drawNow],
  timeline: [async () => snapshot ?? ask("timeline", timelineQuery()), drawTimeline],
  lateness: [() => ask("lateness", { days: state.days }), drawLateness],
  reports: [() => ask("reports", reportsQuery()), drawReports],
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
  if (!snapshot) (view === "now" ? Promise.resolve(data) : ask("now")).then(countLate, () => countLate({ sources: [], reports: [], wrong: [] }));
}

function countLate({ sources, reports, wrong }) {
  const open = sources.filter((source) => source.state !== "released").length + reports.length + wrong.length;
  $("#late-count").textContent = open;
  $("#late-count").hidden = !open;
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

const PROBLEM_SECONDS = 60;
const WARNINGS = ["holidays", "catalog", "stranded", "redirect", "sizes"]; // after the others, readers may be left without word

async function showProblems() {
  const found = document.hidden ? null : await ask("problems").catch(() => null);
  setTimeout(showProblems, PROBLEM_SECONDS * 1000);
  if (!found) return;
  const banners = found.map(({ check, problem, dag_ids: ids, run_id }) => {
    const link = () => linkTo(el("a", run_id ? "Open the run" : `Open ${ids[0]}`), "dags", ids[0], ...(run_id ? ["runs", run_id] : []));
    return el(WARNINGS.includes(check) ? "p.banner" : "p.banner.bad", `${problem} `, ids.length > 1 ? ["For ", some(ids, 3, problem), "."] : ids.length && link());
  });
  const rest = banners.length > 2 && keepOpen(el("details", el("summary", `${banners.length - 1} more problems`), banners.splice(1)), "problems");
  redraw($("#problems"), () => $("#problems").replaceChildren(...[...banners, rest].filter(Boolean)));
}

/** A zone chosen on this page lasts until the one in Airflow's own menu is next changed. */
function airflowsZone() {
  const airflowZone = knownZone(localStorage.getItem("timezone")?.replaceAll('"', "")) ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  return airflowZone === state.airflowZone ? null : { airflowZone, zone: airflowZone };
}

function drawZones() {
  const zones = new Set([state.zone, "UTC", ...Intl.supportedValuesOf("timeZone")]);
  $("#zone").replaceChildren(...[...zones].map((zone) => new Option(zone.replaceAll("_", " "), zone)));
}

/** A file that holds just a day, a week or a month opens on that. */
function snapshotRange() {
  const [first, after] = [snapshot.start, snapshot.end].map(dayOf);
  const whole = Object.entries(LENGTHS).find(([, { days }]) => days === after - first && dayStart(first) === snapshot.start);
  if (whole) return { length: whole[0], day: first + whole[1].before };
  return { length: "week", day: dayOf(Math.min(Math.max(snapshot.now, snapshot.opens_at), snapshot.end - 1)) };
}

function start() {
  followTheme();
  if (snapshot) {
    Object.assign(state, { view: "timeline", zone: knownZone(snapshot.zone) ?? "UTC" });
    Object.assign(state, snapshotRange());
  } else {
    const { version, ...kept } = JSON.parse(sessionStorage.getItem("delayjobs")) ?? {};
    if (version === 1) Object.assign(state, kept);
    Object.assign(state, airflowsZone());
    addEventListener("storage", () => {
      if (!airflowsZone()) return;
      change(airflowsZone());
      drawZones();
    });
    showProblems();
  }
  drawZones();
  $("#report-search").value = state.reportSearch;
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
  on("[data-period]", "click", ({ dataset }) => change({ period: dataset.period }));
  on("[data-step]", "click", ({ dataset }) => stepReports(+dataset.step));
  on("#reports-today", "click", () => change({ reportDay: null }));
  let typing;
  on("#report-search", "input", ({ value }) => {
    clearTimeout(typing);
    typing = setTimeout(() => change({ reportSearch: value }), 250);
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape" || !$("#download").open) return;
    $("#download").open = false;
    $("#download summary").focus();
  });
  let width = innerWidth; // how many of an axis's labels fit
  addEventListener("resize", () => {
    if (width === innerWidth) return;
    width = innerWidth;
    if (state.view === "timeline") drawTimeline();
  });
  document.addEventListener("click", ({ target }) => target.closest("#download summary") || ($("#download").open = false));
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  change({});
}

start();
