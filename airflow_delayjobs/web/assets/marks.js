// The marks in one row of the timeline: a job's runs, waits, holidays and due times.

const MIN_BAND_RUNS = 5; // This many runs close together are drawn as one band.
const BAND_GAP = 1 / 280; // Starts closer than this fraction of the range cannot be drawn apart.
const DEFAULT_RUN_SECONDS = 60; // Assumed for a run whose duration is unknown.

/** Call `visit(start, end, past)` for each run that overlaps the range. `past` is null for a forecast run. */
function forEachRun(job, { start, end, now }, visit) {
  for (const past of job.past) {
    const [from, ended, , , , expected] = past;
    const to = ended ?? expected ?? Math.max(now, from);
    if (from < end && to >= start) visit(from, to, past);
  }
  const length = job.estimate?.median ?? DEFAULT_RUN_SECONDS;
  for (const [first, step, runs] of job.series) {
    for (let run = 0, from = first; run < runs && from < end; from = first + ++run * step) {
      if (from + length > start) visit(from, from + length, null);
    }
  }
}

function positionInRange(node, from, to, { start, end }) {
  const [left, right] = [Math.max(from, start), Math.min(to, end)];
  node.style.left = percent((left - start) / (end - start));
  node.style.width = percent((right - left) / (end - start));
  return node;
}

function marksOf(job, range) {
  const groups = [];
  forEachRun(job, range, (from, to, past) => {
    const group = groups.at(-1);
    const last = group?.at(-1);
    const close = last && !last.past === !past && from - last.from < (range.end - range.start) * BAND_GAP;
    if (close) group.push({ from, to, past });
    else groups.push([{ from, to, past }]);
  });
  const single = (run) => (run.past ? pastMark(job, run, range) : forecastMark(job, run, range));
  const inBand = (run) => Object.assign(single(run), { className: "run mark in-band" });
  const marks = groups.flatMap((runs) =>
    runs.length < MIN_BAND_RUNS
      ? runs.map((run) => [run.from, single(run)])
      : [[runs[0].from, bandMark(job, runs, range)], ...notableRuns(runs, range).map((run) => [run.from, inBand(run)])],
  );
  for (const [from, to, name] of job.holidays) {
    if (from >= range.end || to <= range.start) continue;
    const mark = positionInRange(el("span.holiday", el("span", name)), from, to, range);
    marks.push([from, addTooltip(mark, () => [name || "Holiday", ["Holiday of", job.name], ["From", fullText(from)], ["To", fullText(to)]])]);
  }
  marks.push(...earlierWaitMarks(job, range), ...dueMarks(job, range));
  return marks.sort(([a], [b]) => a - b).map(([from, mark]) => withKey(mark, mark.className, mark.href ?? from));
}

/** Build marks for the waits before a run was cleared. Clearing resets its start, so they are drawn separately. */
function earlierWaitMarks(job, range) {
  return job.past.flatMap(([, , , runId, , , , waits]) =>
    waits.filter(([from, to]) => from < range.end && to > range.start).map(([from, to]) => {
      const mark = positionInRange(el("span.run", el("i.waiting")), from, to, range);
      const facts = [["Waited", durationText(to - from)], ["From", fullText(from)], ["Run", `${runId}, cleared since`]];
      return [from, addTooltip(mark, () => [job.name, ...facts])];
    }),
  );
}

/** Build marks for the due times of the reports that a catalog watches in this DAG. */
function dueMarks(job, range) {
  const names = new Map();
  for (const [name, , dueTimes] of job.matched.length ? job.matched : job.reports) {
    for (const due of dueTimes) if (due >= range.start && due < range.end) names.set(due, [...(names.get(due) ?? []), name]);
  }
  return [...names].map(([due, reports]) => [due, addTooltip(positionInRange(el("span.due"), due, due, range), () => [reports.join(", "), ["Due", fullText(due)]])]);
}

/** Select the runs of a band that failed or waited, as many as fit. */
function notableRuns(runs, range) {
  let nextFree = -Infinity;
  return runs.filter(({ from, past }) => {
    if (!past || from < nextFree || (past[2] !== "failed" && !past[4].length)) return false;
    nextFree = from + (range.end - range.start) * BAND_GAP;
    return true;
  });
}

function pastMark(job, { from, to, past }, range) {
  const [, ended, status, runId, waits, expected, variant] = past;
  const until = ended ?? Math.max(range.now, from);
  const clipped = { start: Math.max(from, range.start), end: Math.min(to, range.end) };
  const mark = positionInRange(el(`${snapshot ? "span" : "a"}.run`), from, to, range);
  const solid = el(`i.${status}`);
  mark.append(expected ? positionInRange(solid, from, until, clipped) : solid);
  if (expected) mark.append(positionInRange(el("i.forecast"), until, to, clipped));
  const visible = waits.filter(([start, end]) => end > clipped.start && start < clipped.end);
  mark.append(...visible.map(([start, end]) => positionInRange(el("i.waiting"), start, end, clipped)));
  if (status === "failed") mark.append(el("i.failed.cap"));
  if (!snapshot) linkTo(mark, "dags", job.dag_id, "runs", runId);
  const waited = waits.reduce((sum, [start, end]) => sum + end - start, 0);
  return addTooltip(mark, () => [
    job.name,
    job.matched.length && ["Reports", matchedNames(job)],
    [job.matched.length ? "State of the DAG's run" : "State", status],
    [status === "queued" ? "Due" : "Started", fullText(from)],
    ended ? ["Ended", timeText(ended, from)] : ["Expected end", expected ? timeText(expected, from) : "unknown"],
    waited && ["Waited", durationText(waited)],
    status !== "queued" && ["Worked", durationText(until - from - waited)],
    variant !== null && ["Parameter", variant],
    ["Run", runId],
  ]);
}

function forecastMark(job, { from, to }, range) {
  const estimate = job.estimate;
  const mark = positionInRange(el("span.run", el(`i.forecast${estimate ? "" : ".unknown"}`)), from, to, range);
  if (estimate?.wait) {
    const clipped = { start: Math.max(from, range.start), end: Math.min(to, range.end) };
    mark.append(positionInRange(el("i.waiting.faint"), from, from + estimate.wait, clipped));
  }
  return addTooltip(mark, () => [
    job.name,
    job.matched.length && ["Reports", matchedNames(job)],
    ["Starts", fullText(from)],
    ["Expected end", estimate ? timeText(to, from) : "unknown: no successful run yet"],
    estimate && ["9 in 10 end by", timeText(from + estimate.p90, from)],
    estimate?.wait && ["Usual wait", durationText(estimate.wait)],
    estimate && ["Usual work", durationText(estimate.work)],
    estimate && ["Based on", count(estimate.samples, "successful run")],
    job.variant !== null && ["Parameter", job.variant],
    job.first_run_only.includes(from) && ["First run only", "it repeats at an interval that we cannot read"],
  ]);
}

function bandMark(job, runs, range) {
  const [first, last] = [runs[0], runs.at(-1)];
  const mark = positionInRange(el("span.run", el(`i.band.${first.past ? "success" : "forecast"}`)), first.from, last.to, range);
  const failed = runs.filter(({ past }) => past?.[2] === "failed").length;
  return addTooltip(mark, () => [
    job.name,
    [first.past ? "Past" : "Forecast", count(runs.length, "run")],
    ["First", fullText(first.from)],
    ["Last", fullText(last.from)],
    ["About every", durationText((last.from - first.from) / (runs.length - 1))],
    failed && ["Failed", failed.toLocaleString("en")],
  ]);
}

/** Return the peak number of concurrent runs in each of `bins` equal parts of the range. */
function overlap(jobs, range, bins) {
  const [starts, ends] = [[], []];
  for (const job of jobs) {
    forEachRun(job, range, (from, to) => {
      starts.push(from);
      ends.push(Math.max(to, from + 1));
    });
  }
  const [rises, falls] = [starts, ends].map((instants) => Float64Array.from(instants).sort());
  const width = (range.end - range.start) / bins;
  let [risen, fallen] = [0, 0];
  const level = (instant) => {
    while (rises[risen] <= instant) risen++;
    while (falls[fallen] <= instant) fallen++;
    return risen - fallen;
  };
  return Array.from({ length: bins }, (_, bin) => {
    const from = range.start + bin * width;
    let peak = level(from);
    while (rises[risen] < from + width) peak = Math.max(peak, level(rises[risen]));
    return { from, to: from + width, peak };
  });
}
