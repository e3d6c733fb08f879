// The Now view: a card for each late source, and then the reports that are late or have failed for another reason.

const SHOWN_SENSORS = 6;
const STATES = { late: "warn", landed: "good", missed: "bad", released: "plain", cancelled: "plain" };
/** A source's possible effects on a report, in the order in which a card lists them. */
const EFFECTS = {
  held: "held",
  lost: "not sent",
  went_without: "sent without it",
  waits_for_other: "held by another source",
  called_off: "cancelled",
  at_risk: "at risk",
};
/** For each state of a late source's load: its colour, its heading, and what its task or DAG did. */
const CAUSES = {
  failed: ["bad", "The load failed.", "failed"],
  retrying: ["warn", "The load will be retried.", "failed"],
  paused: ["bad", "The load is paused.", "starts no tasks until it is unpaused"],
  missing: ["bad", "The load's DAG does not exist.", "is named by loaded_by, and Airflow does not know it"],
  not_started: ["warn", "The load has not started.", "has started no run for this day"],
  running: ["warn", "The load is still running.", "started"],
  succeeded: ["warn", "The load has ended, but the check still says no.", "finished the load"],
};

const affected = (source, effect) => source.reports.filter((report) => report.effect === effect);

function drawNow({ now, sources, reports, wrong }) {
  const emptyCard = () =>
    el("div.card.calm", empty(
      "No source is late",
      "A source shows here while reports wait for it, and for the rest of a day on which it was missed. ",
      "So does a report that is late, has failed or hangs. See the Timeline for what runs next.",
    ));
  const parts = [
    wrong.length && el("h2", "Sent with data that is wrong, or may be"),
    ...wrong.map((card) => wrongCard(card, now)),
    sources.length && el("h2", summaryOf(sources)),
    ...sources.map((source) => sourceCard(source, now)),
    reports.length && el("h2", `${count(reports.length, "report")} late or failed for another reason`),
    reports.length && troubleTable(reports, now),
  ].filter(Boolean);
  redraw($("#now"), () => (parts.length ? parts : emptyCard()));
}

function summaryOf(sources) {
  const countSources = (state) => sources.filter((source) => source.state === state).length;
  const reports = (effect) => new Set(sources.flatMap((source) => affected(source, effect).map(({ key }) => key))).size;
  return [
    countSources("late") && `${count(countSources("late"), "source")} late, holding ${count(reports("held"), "report")}`,
    countSources("missed") && `${count(countSources("missed"), "source")} missed`,
    reports("lost") && `${count(reports("lost"), "report")} not sent`,
    countSources("released") && `${count(countSources("released"), "source")} released`,
    countSources("cancelled") && `${count(countSources("cancelled"), "source")} cancelled`,
  ].filter(Boolean).join(" · ");
}

/** Link a name to a task's log, or to the run if there is no task. */
function logLink(name, task) {
  if (!task) return el("span", name);
  const [dagId, runId, taskId] = task;
  return linkTo(el("a", name), "dags", dagId, "runs", runId, ...(taskId ? ["tasks", taskId] : []));
}

function troubleTable(reports, now) {
  const names = ["Due", "State", "Reason", "Readers"];
  const row = ({ dag_id, code, name, task, due, words, tone, reason, readers }) => {
    const pill = el(`span.pill.${tone}`, words);
    const title = el("th", code && el("span.muted", `${code} `), logLink(name, task));
    const cells = [timeText(seconds(due), now), pill, reason, readerText(readers).join(", ")];
    return withKey(tableRow(title, names, cells), dag_id, code ?? name, due);
  };
  return el("div.card.troubles", el("table", tableHead(["Report", ...names]), el("tbody", reports.map(row))));
}

const sourceTitle = (source) => [
  el("h3", source.source),
  source.dag_id && el("span.chip", `in ${source.dag_id}`),
  (source.catalog ?? source.conn_id) && el("span.chip", source.catalog ?? source.conn_id),
];

function sourceCard(source, now) {
  const key = JSON.stringify([source.catalog, source.key, source.source, source.conn_id, source.dag_id]);
  const fact = (name, value, note) => el("div", el("dt", name), el("dd", el("b", value), el("span.muted", note)));
  const isEarlyFailure = source.cause === "failed" && seconds(source.next_due) > now;
  const pill = {
    late: () => (isEarlyFailure ? "Load failed, nothing due yet" : `Late for ${durationText(now - seconds(source.since))}`),
    landed: () => "Arrived after its wait",
    missed: () => "Missed",
    cancelled: () => "Cancelled",
    released: () => (affected(source, "went_without").length ? "Sent without it" : "Released"),
  }[source.state]();
  const facts = el(
    "dl.facts",
    fact("Reports", ...reportCountText(source)),
    source.state === "late" ? fact(...deadlineText(source, now)) : fact("Missing since", timeText(seconds(source.since), now)),
    source.state === "late" ? fact(...etaText(source, now)) : fact(...lastCheckText(source, now)),
    fact("Readers", ...readerText(source.readers)),
    source.owner && fact("Owner", { told: "Notified", not_yet: "Not notified yet", not_reached: "Not reached" }[source.owner]),
  );
  const name = el("div", el("div.title", sourceTitle(source)), el(`span.pill.${STATES[source.state]}`, pill));
  const summary = el("summary", name, facts);
  const note = source.outlook[1]?.note;
  const card = el(
    `article.card.source.${source.state}`,
    keepOpen(el("details", summary, sourceBody(source, key, now)), key),
    el("div.acts", Object.keys(source.acts).map((verb) => lateSourceButton(verb, source, now))),
    source.cause && causeLine(source, now),
    source.is_short && el("p.said", `Only partly loaded: ${source.value}.`),
    note && el("p.said", `“${note}”`),
    source.stalled && el("p.banner.bad", "The DAG of reports that need this source does not import or was removed from its file, so they cannot be sent."),
    ...source.paused.filter((id) => source.cause !== "paused" || id !== source.load?.dag_id).map((id) => el("p.banner.bad", "The DAG ", linkTo(el("a", id), "dags", id), " is paused, so nothing runs in it.")),
    source.problem && el("p.banner.bad", `The last check failed: ${source.problem}`),
  );
  return withKey(card, key);
}

/** Say why the data is missing. `load` is null for a user who may not read the load's DAG. */
function causeLine({ cause, load }, now) {
  const [tone, words, event] = CAUSES[cause];
  const line = (...details) => el(`p.banner.${tone}`, el("b", words), ...details);
  if (!load) return line();
  const { dag_id, run_id, task_id, at } = load;
  return line(
    task_id ? " The task " : " The DAG ",
    task_id && el("code", task_id),
    task_id && " of ",
    linkTo(el("a", dag_id), "dags", dag_id),
    ` ${event}${at ? ` at ${timeText(seconds(at), now)}` : ""}. `,
    run_id && logLink(task_id ? "Open the log" : "Open the run", [dag_id, run_id, task_id]),
  );
}

function reportCountText(source) {
  const parts = Object.entries(EFFECTS)
    .map(([effect, words]) => [affected(source, effect).length, words])
    .filter(([number]) => number)
    .map((part) => part.join(" "));
  return [parts[0] ?? "None held", parts.slice(1).join(", ")];
}

function deadlineText({ deadline, next_due }, now) {
  const [name, instant] = deadline || !next_due ? ["Deadline", seconds(deadline)] : ["First report due", seconds(next_due)];
  if (!instant) return [name, "None"];
  return [name, timeText(instant, now), instant > now ? `in ${durationText(instant - now)}` : "has passed"];
}

function etaText({ outlook: [usual, announcement], deadline, cause }, now) {
  if (announcement?.eta) {
    const [eta, at] = [seconds(announcement.eta), timeText(seconds(announcement.at), now)];
    return ["Announced", timeText(eta, now), eta <= now ? "has passed" : `announced at ${at}`];
  }
  if (cause === "failed" || cause === "paused") return ["Expected", "Unknown", "the load has stopped"];
  if (announcement) return ["Expected", "Unknown", "no time is announced"];
  if (!usual) return ["Usually arrives", "Unknown", "too little history"];
  const [likely, by] = [usual.likely, usual.by].map(seconds);
  return ["Usually arrives", timeText(likely, now), likely > seconds(deadline) ? "after the deadline" : `4 in 5 by ${timeText(by, likely)}`];
}

function lastCheckText({ checked_at, landed_at, problem, value }, now) {
  if (landed_at) return ["Arrived", timeText(seconds(landed_at), now)];
  if (!checked_at) return ["Last check", "None"];
  return ["Last check", timeText(seconds(checked_at), now), problem ? "failed" : `result: ${value}`];
}

function readerText({ mails, told, untold }) {
  if (untold) return [`${told} notified`, `${untold} not reached`];
  if (told) return [`${told} notified`];
  return mails ? ["Not notified yet"] : ["Not notified", "no delay task watches it"];
}

function sourceBody(source, key, now) {
  const [name, ...check] = lastCheckText(source, now);
  const inRuns = new Set(source.sensors.flatMap((sensor) => sensor.reports));
  const namesOf = (effect) => affected(source, effect).map(({ name }) => name);
  const logs = affected(source, "went_without").map(({ name, task }) => logLink(name, task));
  const list = (title, names) => names.length && el("p", el("span.muted", `${title}: `), truncatedList(names, 8, key + title));
  return el(
    "div.body",
    el("p.muted", `${source.is_short ? "Late" : "Missing"} since ${timeText(seconds(source.since), now)}. ${name}: ${check.join(", ")}.`),
    source.sensors.length && sensorList(source, key, now),
    list("Held, in DAGs that the desk watches", namesOf("held").filter((name) => !inRuns.has(name))),
    list("Sent without it", logs),
    list("Released, and held by another source", namesOf("waits_for_other")),
    list("At risk later today", namesOf("at_risk")),
  );
}

function sensorList(source, key, now) {
  const runs = new Map();
  for (const { dag_id, run_id } of source.sensors) runs.set(dag_id, (runs.get(dag_id) ?? new Set()).add(run_id));
  const rows = source.sensors.map((sensor) => sensorRow(sensor, now, runs.get(sensor.dag_id).size > 1));
  const head = el("div.sensor.head", ["Task", "Reports", "Wait", "Readers"].map((name) => el("span", name)));
  if (rows.length <= SHOWN_SENSORS) return el("div", head, rows);
  const more = el("details.rest", el("summary", `${rows.length - SHOWN_SENSORS} more`), rows.slice(SHOWN_SENSORS));
  return el("div", head, rows.slice(0, SHOWN_SENSORS), keepOpen(more, `${key} rest`));
}

function sensorRow(sensor, now, hasSeveralRuns) {
  const mapped = sensor.map_index < 0 ? [] : ["mapped", sensor.map_index];
  const link = el("a", `${sensor.dag_name} › ${sensor.task_id}${mapped.length ? ` [${sensor.map_index}]` : ""}`);
  linkTo(link, "dags", sensor.dag_id, "runs", sensor.run_id, "tasks", sensor.task_id, ...mapped);
  const day = seconds(sensor.run_date) / DAY;
  const then = sensor.on_timeout === "succeed" ? "Releases its reports" : "Gives up";
  const ended = { success: "Ended, releasing its reports", skipped: "Skipped" }[sensor.state] ?? "Failed";
  const { told, untold } = sensor.readers;
  const words = readerText(sensor.readers);
  const off = sensor.called_off.length && el("div.muted", "Cancelled: ", truncatedList(sensor.called_off, 8, `${link.href} off`));
  return el(
    "div.sensor",
    el("span", link, day !== dayOf(now) && el("span.muted", ` for ${dayText(day)}`), hasSeveralRuns && el("div.muted", sensor.run_id)),
    el("span", sensor.reports.length ? truncatedList(sensor.reports, 8, link.href) : !off && "None", off),
    el("span", sensor.state === "waiting" ? `${then} at ${timeText(seconds(sensor.deadline), now)}` : ended),
    el("span", el(`span.pill.${untold ? "bad" : told ? "good" : "plain"}`, untold ? words.join(", ") : words[0])),
  );
}
