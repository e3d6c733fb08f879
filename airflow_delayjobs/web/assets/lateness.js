// The Lateness view: a bar for each day, whose height shows how late the source was.

const OUTCOMES = { on_time: "on time", landed: "arrived late", gave_up: "never arrived", stopped: "its wait was stopped", waiting: "still late" };

function drawLateness({ sources }) {
  setPressed("[data-days]", ({ days }) => +days === state.days);
  const none = () =>
    el("div.card", empty(
      `No source was checked in the last ${state.days} days`,
      "Put a ", el("code", "DataReadySensor"), " in front of a report, and name its ", el("code", "source"),
      ". Each day that it checks adds a bar here.",
    ));
  redraw($("#sources"), () => (sources.length ? sources.map(historyCard) : none()));
}

function historyCard(source) {
  const figure = (value, name) => el("div", el("dt", name), el("dd", el("b", value)));
  const figures = el(
    "dl.facts",
    figure(`${Math.round((100 * source.late) / source.checked)}%`, `Late on ${source.late} of ${count(source.checked, "day")}`),
    figure(source.late ? durationText(source.median) : "–", "Median delay"),
    figure(source.late ? durationText(source.longest) : "–", "Longest"),
    figure(count(source.gave_up, "day"), "Never arrived"),
  );
  const title = el("div.title", sourceTitle(source), el("span.muted", count(source.dags, "DAG")));
  const card = el("article.card.history", el("div", title, figures), dayChart(source));
  return withKey(card, source.catalog, source.source, source.conn_id, source.dag_id);
}

function dayChart(source) {
  const longest = source.longest ?? 0;
  const ceiling = [60, 600, 1800, 3600].find((step) => step >= longest) ?? Math.ceil(longest / 7200) * 7200;
  const today = seconds(source.today) / DAY;
  const range = { start: today + 1 - state.days, end: today + 1 };
  const bars = source.days.map(([date, delay, outcome]) => {
    const [day, bar] = [seconds(date) / DAY, el(`i.${outcome}`)];
    bar.style.height = percent(delay / ceiling);
    const label = outcome === "landed" ? "Late by" : "Waited for";
    const describe = () => [source.source, [dayText(day), OUTCOMES[outcome]], outcome !== "on_time" && [label, durationText(delay)]];
    return addTooltip(positionInRange(withKey(el("span", bar), date), day, day + 1, range), describe);
  });
  bars.at(-1).tabIndex = 0;
  const dates = [];
  const maxLabels = innerWidth < 1000 ? 4 : 7;
  const step = state.days > 7 ? 7 * Math.ceil(state.days / 7 / (maxLabels + 1)) : Math.ceil(7 / maxLabels);
  for (let day = today; day >= range.start; day -= step) {
    dates.push(positionInRange(el("span", dayText(day, { day: "numeric", month: "short" })), day, day + 1, range));
  }
  const scale = source.late ? [durationText(ceiling), durationText(ceiling / 2), "0"] : [];
  return el("div.days", el("div.scale", scale.map((text) => el("span", text))), el("div.track", bars), el("div.dates", dates));
}
