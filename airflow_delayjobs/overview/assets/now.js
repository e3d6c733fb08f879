// The Now view: a card for each late source.

const SHOWN_SENSORS = 6;
const opened = new Set();

function drawNow({ now, sources }) {
  const held = new Set(sources.flatMap(reportsOf));
  const summary = `${count(sources.length, "source")} late, holding ${count(held.size, "report")}`;
  const calm = () =>
    el("div.card.calm", empty(
      "No source is late",
      "A source shows here while a ", el("code", "DataReadySensor"), " or a ", el("code", "RunHistorySensor"),
      " is waiting for it. See the Timeline for what runs next.",
    ));
  redraw($("#now"), () =>
    $("#now").replaceChildren(
      ...(sources.length ? [el("h2", summary), ...sources.map((source) => sourceCard(source, now))] : [calm()]),
    ),
  );
}

const reportsOf = (source) =>
  source.sensors.flatMap((sensor) => sensor.reports.map((name) => JSON.stringify([sensor.dag_id, name])));

const sourceTitle = (source) => [
  el("h3", source.source),
  source.dag_id && el("span.chip", `in ${source.dag_id}`),
  source.conn_id && el("span.chip", source.conn_id),
];

function sourceCard(source, now) {
  const [since, deadline, checked] = [source.since, source.deadline, source.checked_at].map(seconds);
  const landing = source.landing?.at && seconds(source.landing.at);
  const fact = (name, value, note) => el("div", el("dt", name), el("dd", el("b", value), el("span.muted", note)));
  const saw = source.problem ? "no answer" : `saw ${source.value ?? "no value"}`;
  return el(
    "article.card.source",
    el("div.title", sourceTitle(source), el("span.pill.warn", `Late for ${lengthText(now - since)}`)),
    el(
      "dl.facts",
      fact("Missing since", timeText(since, now), `holding ${count(new Set(reportsOf(source)).size, "report")}`),
      fact("Last check", timeText(checked, now), `${lengthText(now - checked)} ago, ${saw}`),
      fact("Usually lands", ...landingWords(source.landing, landing, deadline, now)),
      fact("Deadline", timeText(deadline, now), deadline > now ? `in ${lengthText(deadline - now)}` : "has passed"),
      fact("Readers", ...readerWords(source)),
    ),
    source.problem && el("p.banner.bad", `The last check got no answer: ${source.problem}`),
    progress(since, landing, deadline, now),
    sensorList(source, now),
  );
}

function landingWords(history, landing, deadline, now) {
  if (!history) return ["Unknown", "too few days like this one"];
  if (!landing) return ["Not in time", `landed on ${history.landed} of ${history.days} days like this one`];
  return [timeText(landing, now), `${landing > deadline ? "after the deadline, " : ""}on ${history.days} days like this one`];
}

function readerWords({ mails, told, untold }) {
  if (untold) return [`${told} told`, `${untold} not reached`];
  if (told) return [`${told} told`, "by the delay mail"];
  return mails ? ["Not told yet", "no delay mail has gone out"] : ["Not told", "there is no delay task"];
}

function progress(since, landing, deadline, now) {
  const along = (instant) => percent((instant - since) / Math.max(deadline - since, 1));
  const [waited, usual] = [el("i.waiting"), landing && landing <= deadline && el("i.usual")];
  waited.style.width = along(now);
  if (usual) {
    usual.style.left = along(landing);
    usual.title = "Usual landing";
  }
  return el("div.progress", el("span", "First miss"), el("div", waited, usual), el("span", "Deadline"));
}

function sensorList(source, now) {
  const runs = new Map();
  for (const { dag_id, run_id } of source.sensors) runs.set(dag_id, (runs.get(dag_id) ?? new Set()).add(run_id));
  const rows = source.sensors.map((sensor) => sensorRow(sensor, now, runs.get(sensor.dag_id).size > 1));
  const head = el("div.sensor.head", ["Waiting task", "Reports held", "At its deadline", "Readers"].map((name) => el("span", name)));
  if (rows.length <= SHOWN_SENSORS) return el("div", head, rows);
  const key = JSON.stringify([source.source, source.conn_id, source.dag_id]);
  const more = el("details", el("summary", `${rows.length - SHOWN_SENSORS} more`), rows.slice(SHOWN_SENSORS));
  more.open = opened.has(key);
  more.addEventListener("toggle", () => (more.open ? opened.add(key) : opened.delete(key)));
  return el("div", head, rows.slice(0, SHOWN_SENSORS), more);
}

function sensorRow(sensor, now, hasTwin) {
  const mapped = sensor.map_index < 0 ? [] : ["mapped", sensor.map_index];
  const link = el("a", `${sensor.dag_name} › ${sensor.task_id}${mapped.length ? ` [${sensor.map_index}]` : ""}`);
  linkTo(link, "dags", sensor.dag_id, "runs", sensor.run_id, "tasks", sensor.task_id, ...mapped);
  const day = seconds(sensor.run_date) / DAY;
  const then = { fail: "fails", skip: "is skipped", succeed: "goes ahead without it" }[sensor.on_timeout];
  const [told, note] = readerWords(sensor);
  return el(
    "div.sensor",
    el("span", link, day !== dayOf(now) && el("span.muted", ` for ${dayText(day)}`), hasTwin && el("div.muted", sensor.run_id)),
    el("span", some(sensor.reports, 8) || "None"),
    el("span", `${timeText(seconds(sensor.deadline), now)}, ${then}`),
    el("span", el(`span.pill.${sensor.untold ? "bad" : sensor.told ? "good" : "plain"}`, sensor.untold ? `${told}, ${note}` : told)),
  );
}
