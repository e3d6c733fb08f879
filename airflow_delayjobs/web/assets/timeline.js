// The Timeline view: its range, its axis and its rows.

const EAGER_ROWS = 60; // The other rows are drawn when they scroll near the viewport.
// Weeks and months are rolling windows. A calendar week or month would show no future on its last day.
const LENGTHS = { day: { days: 1, before: 0 }, week: { days: 7, before: 2 }, month: { days: 31, before: 10 } };
const NARROW_WIDTH = 640; // Pixels, as in the style sheet. Below this width, a row's name is above its track.
let timeline = snapshot;
let rowObserver;

const chosenDay = () => state.day ?? dayOf(timeline?.now ?? Date.now() / 1000);

/** Return the first day shown, and the day after the last. */
function shownDays() {
  const { days, before } = LENGTHS[state.length];
  return [chosenDay() - before, chosenDay() - before + days];
}

function timelineQuery() {
  const [start, end] = shownDays().map(dayStart);
  return { start, end, paused: state.paused };
}

function drawToolbar() {
  const [first, after] = shownDays();
  const long = { day: "numeric", month: "long", year: "numeric" };
  $("#range").textContent =
    state.length === "day"
      ? dayText(first, { weekday: "long", ...long })
      : formatter("UTC", long).formatRange(dateOf(first), dateOf(after - 1));
  setPressed("[data-length]", ({ length }) => length === state.length);
  $("#earlier").disabled = snapshot && dayStart(first) <= snapshot.start;
  $("#later").disabled = snapshot && dayStart(after) >= snapshot.end;
  const query = new URLSearchParams({ ...timelineQuery(), zone: state.zone, search: state.search, tag: state.tag });
  if (!snapshot) for (const link of $$("[data-kind]")) link.href = `api/export.${link.dataset.kind}?${query}`;
}

function drawTimeline(data = timeline) {
  timeline = data;
  drawToolbar();
  if (!data) return;
  const range = { ...timelineQuery(), now: data.now };
  if (!snapshot && (range.start !== data.start || range.end !== data.end)) return; // Another range is still loading.
  const tags = [...new Set([state.tag, ...data.jobs.flatMap((job) => job.tags)])].filter(Boolean).sort();
  $("#tag").replaceChildren(new Option("All tags", ""), ...tags.map((tag) => new Option(tag, tag)));
  $("#tag").value = state.tag;
  $("#timeline-problem").textContent = data.problem ?? "";
  $("#timeline-problem").hidden = !data.problem;

  const jobs = data.jobs.flatMap(matchSearch);
  const chart = $("#chart");
  rowObserver?.disconnect();
  if (!jobs.length) {
    chart.replaceChildren(
      data.jobs.length
        ? empty("No DAG or report matches", "Clear the search or choose another tag.")
        : empty("No DAG is active", "Unpause a DAG, or tick “Paused” to see what paused ones would do."),
    );
    return;
  }
  const ticks = ticksOf(range);
  const rows = jobs.map((job) => jobRow(job, range));
  const top = chart.scrollTop;
  rowObserver = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && entry.target.draw?.()),
    { root: chart, rootMargin: "600px" },
  );
  // The rows that are drawn now are redrawn at once, to keep the keyboard focus.
  const drawn = new Set($$(".rows .row").filter((row) => !row.lastChild.draw).map((row) => row.dataset.key));
  rows.forEach(({ dataset, lastChild: track }, index) => (index < EAGER_ROWS || drawn.has(dataset.key) ? track.draw() : rowObserver.observe(track)));
  const axis = el("div.track.axis", ticks.filter((tick) => tick.text).map((tick) => positionInRange(el("span", tick.text), tick.from, tick.to, range)), nowLine(range));
  const head = el("div.top", el("div.row", el("div.label.muted", count(jobs.length, "DAG")), axis), overlapRow(jobs, range));
  redraw(chart, () => [head, el("div.rows", backdrop(ticks, range, data), rows)]);
  chart.scrollTop = top;
}

/** Return [job], with the reports that match the search, or [] if it does not match. `jobs.py` has the same rule. */
function matchSearch(job) {
  const own = [job.dag_id, job.name, ...job.tags].join(" ").toLowerCase();
  const words = state.search.toLowerCase().split(/\s+/).filter((word) => !own.includes(word));
  const matched = job.reports.filter(([name, code]) => words.every((word) => `${name} ${code}`.toLowerCase().includes(word)));
  if (state.tag && !job.tags.includes(state.tag)) return [];
  if (!words.length) return [job];
  return matched.length ? [{ ...job, matched }] : [];
}

const matchedNames = (job) => job.matched.map(([name]) => name).join(", ");

function ticksOf(range) {
  const [first, after] = shownDays();
  const ticks = [];
  const room = $("#chart").clientWidth - (innerWidth < NARROW_WIDTH ? 0 : Math.min(Math.max(0.21 * innerWidth, 150), 300));
  /** Return the step between labelled ticks that leaves `pixels` for each label. */
  const labelStep = (ticks, pixels) => [1, 2, 3, 4, 6].find((step) => (room / ticks) * step >= pixels) ?? 12;
  if (state.length === "day") {
    for (let from = range.start; from < range.end; from += 3600) {
      ticks.push({ from, to: from + 3600, text: ticks.length % labelStep(24, 56) ? "" : clockText(from) });
    }
  } else {
    const words = state.length === "month" ? { day: "numeric" } : room < 7 * 84 ? { weekday: "short", day: "numeric" } : SHORT_DATE;
    for (let day = first; day < after; day++) {
      const text = state.length === "month" && ticks.length % labelStep(31, 24) ? "" : dayText(day, words);
      ticks.push({ from: dayStart(day), to: dayStart(day + 1), text, weekend: dateOf(day).getUTCDay() % 6 === 0 });
    }
  }
  return ticks;
}

function nowLine(range) {
  if (range.now < range.start || range.now >= range.end) return null;
  return positionInRange(el("div.now-line"), range.now, range.now, range);
}

function backdrop(ticks, range, data) {
  const outside = [[range.start, data.start], [data.end, range.end]].filter(([from, to]) => from < to);
  return el(
    "div.backdrop",
    ticks.map((tick) => positionInRange(el(tick.weekend ? "i.weekend" : "i"), tick.from, tick.to, range)),
    snapshot && outside.map(([from, to]) => positionInRange(el("div.outside", "Not in this file"), from, to, range)),
    nowLine(range),
  );
}

function overlapRow(jobs, range) {
  const bins = overlap(jobs, range, state.length === "day" ? 144 : 168);
  const busiest = bins.reduce((highest, bin) => (bin.peak > highest.peak ? bin : highest));
  const bars = bins.filter((bin) => bin.peak).map((bin) => {
    const bar = el("i");
    bar.style.height = percent(bin.peak / busiest.peak);
    const describe = () => [`Up to ${count(bin.peak, "run")} at once`, ["From", fullText(bin.from)], ["To", timeText(bin.to, bin.from)]];
    const mark = addTooltip(positionInRange(el("span", bar), bin.from, bin.to, range), describe);
    if (bin === busiest) mark.tabIndex = 0;
    return withKey(mark, bin.from);
  });
  const label = el("div.label", el("b", "Overlap"), el("small", `At most ${count(busiest.peak, "run")} at once`));
  return el("div.row.overlap", label, el("div.track", bars, nowLine(range)));
}

function jobRow(job, range) {
  const reportNames = matchedNames(job);
  const name = job.in_airflow && !snapshot ? linkTo(el("a", reportNames || job.name), "dags", job.dag_id) : el("b", reportNames || job.name);
  const about = job.problem ?? (reportNames ? job.name : job.note ?? job.schedule);
  const label = el("div.label", el("div", name, job.paused && el("span.chip", "paused")), el(job.problem ? "small.bad" : "small", about));
  label.title = [reportNames, job.dag_id, job.schedule, job.problem ?? job.note].filter(Boolean).join("\n");
  const track = el("div.track");
  track.draw = () => {
    track.draw = null;
    const marks = marksOf(job, range);
    if (marks.length) marks[0].tabIndex = 0;
    track.append(...marks);
    if (job.problem && !marks.length) track.append(el("p.bad", job.problem));
  };
  return withKey(el("div.row", label, track), job.dag_id);
}
