// Controls, refreshing, and following the Airflow UI's theme and time zone.

const REFRESH_SECONDS = { now: 15, timeline: 60, lateness: 300, reports: 60 };
const VIEWS = {
  now: [() => fetchApi("now"), drawNow],
  timeline: [async () => snapshot ?? fetchApi("timeline", timelineQuery()), drawTimeline],
  lateness: [() => fetchApi("lateness", { days: state.days }), drawLateness],
  reports: [fetchReports, drawReports],
};
let [latestRefreshId, timer] = [0, null];

async function refresh() {
  const [refreshId, view] = [++latestRefreshId, state.view];
  const [load, draw] = VIEWS[view];
  clearTimeout(timer);
  const [data, error] = await load().then((result) => [result], (problem) => [null, problem]);
  if (refreshId !== latestRefreshId) return;
  $("#failure").hidden = !error;
  $("#failure").textContent = error?.message ?? "";
  $(`#${view}`).classList.toggle("stale", !!error); // The data on screen may be out of date.
  $(`#${view}`).ariaBusy = false;
  if (!snapshot) timer = setTimeout(() => document.hidden || refresh(), REFRESH_SECONDS[view] * 1000);
  if (error) return;
  if (view === "timeline" && !snapshot) {
    timeline = data;
    if (timelineQuery().start !== data.start) return refresh(); // By the server's clock, it is a different day.
  }
  $("#as-of").textContent = snapshot ? `As of ${fullText(data.now)}` : `Updated ${clockText(data.now ?? seconds(data.as_of))}`;
  draw(data);
  if (!snapshot) (view === "now" ? Promise.resolve(data) : fetchApi("now")).then(countLate, () => countLate({ sources: [], reports: [], wrong: [] }));
}

function countLate({ sources, reports, wrong }) {
  const open = sources.filter((source) => !["released", "cancelled"].includes(source.state)).length + reports.length + wrong.length;
  $("#late-count").textContent = open;
  $("#late-count").hidden = !open;
}

/** Save the choices, so that the Back button returns to the same view. */
function saveChoices(choices) {
  Object.assign(state, choices);
  if (!snapshot) sessionStorage.setItem("delayjobs", JSON.stringify({ version: 1, ...state }));
}

function changeView(choices) {
  saveChoices(choices);
  showTip(null);
  for (const tab of $$("[data-view]")) {
    tab.ariaSelected = tab.dataset.view === state.view;
    $(`#${tab.dataset.view}`).hidden = tab.dataset.view !== state.view;
  }
  $(`#${state.view}`).ariaBusy = true;
  drawToolbar();
  refresh();
}

function filterTimeline(choices) {
  saveChoices(choices);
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
const WARNINGS = ["holidays", "catalog", "stranded", "redirect", "sizes"]; // The other checks mean that readers may not be notified.

async function showProblems() {
  const result = document.hidden ? null : await fetchApi("v1/problems", { quick: true }).catch(() => null);
  setTimeout(showProblems, PROBLEM_SECONDS * 1000);
  if (!result) return;
  const banners = result.rows.map(({ check, problem, dag_ids: ids, run_id }) => {
    const link = () => linkTo(el("a", run_id ? "Open the run" : `Open ${ids[0]}`), "dags", ids[0], ...(run_id ? ["runs", run_id] : []));
    return el(WARNINGS.includes(check) ? "p.banner" : "p.banner.bad", `${problem} `, ids.length > 1 ? ["For ", truncatedList(ids, 3, problem), "."] : ids.length && link());
  });
  const rest = banners.length > 2 && keepOpen(el("details", el("summary", `${banners.length - 1} more problems`), banners.splice(1)), "problems");
  redraw($("#problems"), () => [...banners, rest]);
}

/** Return the state's update if the zone in Airflow's menu has changed. Until then, a zone chosen here applies. */
function airflowZoneChange() {
  const airflowZone = knownZone(localStorage.getItem("timezone")?.replaceAll('"', "")) ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  return airflowZone === state.airflowZone ? null : { airflowZone, zone: airflowZone };
}

function drawZones() {
  const zones = new Set([state.zone, "UTC", ...Intl.supportedValuesOf("timeZone")]);
  $("#zone").replaceChildren(...[...zones].map((zone) => new Option(zone.replaceAll("_", " "), zone)));
}

/** Choose an export's initial range: the whole file if that is exactly a day, a week or a month. */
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
    const { version, ...saved } = JSON.parse(sessionStorage.getItem("delayjobs")) ?? {};
    if (version === 1) Object.assign(state, saved);
    Object.assign(state, airflowZoneChange());
    addEventListener("storage", () => {
      if (!airflowZoneChange()) return;
      changeView(airflowZoneChange());
      drawZones();
    });
    showProblems();
  }
  drawZones();
  $("#report-search").value = state.reportSearch;
  $("#search").value = state.search;
  $("#paused").checked = state.paused;

  const on = (selector, type, handler) => $$(selector).forEach((node) => node.addEventListener(type, () => handler(node)));
  on("[data-view]", "click", ({ dataset }) => changeView({ view: dataset.view }));
  on("[data-length]", "click", ({ dataset }) => changeView({ length: dataset.length }));
  on("[data-days]", "click", ({ dataset }) => changeView({ days: +dataset.days }));
  on("#earlier", "click", () => changeView({ day: chosenDay() - LENGTHS[state.length].days }));
  on("#later", "click", () => changeView({ day: chosenDay() + LENGTHS[state.length].days }));
  on("#today", "click", () => changeView({ day: null }));
  on("#zone", "change", ({ value }) => changeView({ zone: value }));
  on("#paused", "change", ({ checked }) => changeView({ paused: checked }));
  on("#search", "input", ({ value }) => filterTimeline({ search: value }));
  on("#tag", "change", ({ value }) => filterTimeline({ tag: value }));
  on("[data-period]", "click", ({ dataset }) => changeView({ period: dataset.period }));
  on("[data-step]", "click", ({ dataset }) => stepReports(+dataset.step));
  on("#reports-today", "click", () => changeView({ reportDay: null }));
  let typing;
  on("#report-search", "input", ({ value }) => {
    clearTimeout(typing);
    typing = setTimeout(() => changeView({ reportSearch: value }), 250);
  });
  document.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape" || !$("#download").open) return;
    $("#download").open = false;
    $("#download summary").focus();
  });
  let width = innerWidth; // The width decides how many axis labels fit.
  addEventListener("resize", () => {
    if (width === innerWidth) return;
    width = innerWidth;
    if (state.view === "timeline") drawTimeline();
  });
  document.addEventListener("click", ({ target }) => target.closest("#download summary") || ($("#download").open = false));
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  changeView({});
}

start();
