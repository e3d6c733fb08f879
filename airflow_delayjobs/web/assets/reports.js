// The Reports view: each report's outcome on a day, and how often it was on time in a month.

const DAY_COLUMNS = ["Due", "Promised", "State", "Sent", "Late by", "Reason"];
const MONTH_COLUMNS = ["Expected", "On time", "Late", "Incomplete", "Not sent", "Corrected", "Share on time", "Longest delay", "Main cause"];
const LABELS = JSON.parse($("#labels").textContent); // The words and tone of each state and correction.
let reportsDay = null; // Today in the catalogs' time zone, as last returned by the server.

const isoDay = (day) => dateOf(day).toISOString().slice(0, 10);
const chosenReportDay = () => state.reportDay ?? reportsDay;

function reportsQuery() {
  const search = state.reportSearch;
  if (state.period === "month") return { month: isoDay(chosenReportDay()).slice(0, 7), search };
  return state.reportDay === null ? { search } : { date: isoDay(state.reportDay), search };
}

/** Fetch the chosen period. Only the server knows the current month, since the browser's date may differ. */
async function fetchReports() {
  if (state.period === "month" && state.reportDay === null) reportsDay = seconds((await fetchApi("v1/reports")).date) / DAY;
  return fetchApi("v1/reports", reportsQuery());
}

function stepReports(step) {
  if (chosenReportDay() === null) return; // Today is still loading.
  const date = dateOf(chosenReportDay());
  const month = Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + step, 1) / 1000 / DAY;
  changeView({ reportDay: state.period === "month" ? month : chosenReportDay() + step });
}

function drawReports({ date: day, rows: reports, note }) {
  const byMonth = state.period === "month";
  if (!byMonth && state.reportDay === null) reportsDay = seconds(day) / DAY;
  setPressed("[data-period]", ({ period }) => period === state.period);
  const long = { month: "long", year: "numeric", ...(byMonth ? {} : { weekday: "long", day: "numeric" }) };
  $("#period").textContent = dayText(seconds(day) / DAY, long);
  const query = new URLSearchParams({ ...reportsQuery(), timezone: state.zone });
  Object.assign($("#reports-download"), { href: `api/reports.csv?${query}`, textContent: byMonth ? "Download totals" : "Download" });
  Object.assign($("#deliveries-download"), { href: `api/deliveries.csv?${query}`, hidden: !byMonth });
  if (!reports.length) {
    const advice = state.reportSearch ? "Clear the search, or choose another time." : "This view lists the reports of catalogs.";
    return $("#report-list").replaceChildren(note ? empty("No records", note) : empty("No reports in this period", advice));
  }
  const several = new Set(reports.map((report) => report.catalog)).size > 1;
  const title = ({ code, name, catalog }) => [el("span.muted", code), " ", name, several && " ", several && el("span.chip", catalog)];
  redraw($("#report-list"), () => (byMonth ? monthTable(reports, title, day.slice(0, 7)) : dayTable(reports, title, seconds(day) / DAY)));
}

const lateText = (minutes) => (minutes ? durationText(minutes * 60) : "");

/** Build a delivery's cells. Times that are not on `day` include their date. */
function dayCells({ due, promised, state: deliveryState, sent, late_minutes, reason, correction: correctionState, revisions }, day) {
  const [{ words, tone }, corrected] = [LABELS.state[deliveryState], LABELS.correction[correctionState]];
  const time = (iso) => iso && timeText(seconds(iso), dayStart(day));
  const pill = deliveryState === "ready" && late_minutes ? el("span.pill.warn", "Sent late") : el(`span.pill.${tone}`, words);
  const correction = corrected ? el(`span.pill.${corrected.tone}`, corrected.words) : revisions > 1 && el("span.pill.plain", "Sent again");
  return [time(due), time(promised), [pill, correction && " ", correction], time(sent), lateText(late_minutes), reason];
}

function dayTable(reports, title, day) {
  const sent = reports.filter((report) => report.sent);
  const late = reports.filter((report) => report.on_time === false);
  const total = `${count(reports.length, "report")}: ${sent.length} sent, ${late.length} not on time`;
  const rows = reports.flatMap((report) => deliveryRows(report, title(report), day));
  return el("table", el("caption", total), tableHead(["Report", ...DAY_COLUMNS]), el("tbody", rows));
}

/** Build a delivery's row, which expands to show who was sent what. */
function deliveryRows(report, title, day) {
  const query = { date: report.run_date, code: report.code, catalog: report.catalog };
  const details = {
    fetch: () => Promise.all([fetchApi("v1/sent", query), fetchApi("report-details", query)]),
    build: ([{ rows }, more]) => sentDetails({ rows, ...more }, report),
  };
  return expandableRows([query, report.due], title, DAY_COLUMNS, dayCells(report, day), details);
}

function monthTable(reports, title, month) {
  const sum = (name) => reports.reduce((total, report) => total + report[name], 0).toLocaleString("en");
  const others = [["late", "late"], ["incomplete", "incomplete"], ["not_sent", "not sent"], ["under_way", "in progress"]];
  const rest = others.filter(([name]) => sum(name) !== "0").map(([name, words]) => `, ${sum(name)} ${words}`);
  const total = `${sum("on_time")} of ${sum("owed")} on time${rest.join("")}`;
  const rows = reports.flatMap((report) => monthRows(report, title(report), month));
  return el("table", el("caption", total), tableHead(["Report", ...MONTH_COLUMNS]), el("tbody", rows));
}

function shareBar({ on_time_percent: share, under_way }) {
  if (share === null) return el("span.pill.plain", under_way ? "In progress" : "Not due yet");
  const bar = el("i.on_time");
  bar.style.width = percent(share / 100);
  return el("span.share", el("span", bar), `${share < 100 ? Math.min(Math.round(share), 99) : 100}%`);
}

/** Build a report's row, which expands to show its days. */
function monthRows(report, title, month) {
  const counts = [report.owed, report.on_time, report.late, report.incomplete, report.not_sent, report.corrected].map(String);
  const cells = [...counts, shareBar(report), lateText(report.late_minutes), report.to_blame];
  const query = { month, code: report.code, catalog: report.catalog };
  return expandableRows(query, title, MONTH_COLUMNS, cells, { fetch: () => fetchApi("v1/reports", query), build: daysOfReport });
}

/** The details of the expanded rows. They stay visible while a refresh fetches them again. */
const expandedRows = new Map();

function expandableRows(identity, title, columns, cells, { fetch, build }) {
  const key = JSON.stringify(identity);
  const button = el("button.opener", title);
  const details = Object.assign(el("td", expandedRows.get(key)), { colSpan: columns.length + 1 });
  const row = withKey(tableRow(el("th", button), columns, cells), key);
  const detailsRow = withKey(el("tr.its-days", details), key, "details");

  async function load() {
    const [result, error] = await fetch().then((data) => [data], (failure) => [null, failure]);
    if (!details.isConnected) return; // The row was collapsed, or a refresh has replaced it.
    redraw(details, () => (error ? el("p.banner.bad", error.message) : build(result)));
    expandedRows.set(key, details.firstChild);
  }
  button.addEventListener("click", () => {
    button.ariaExpanded = !expandedRows.delete(key);
    if (button.ariaExpanded === "false") return detailsRow.remove();
    expandedRows.set(key, null);
    row.after(detailsRow);
    load();
  });
  button.ariaExpanded = expandedRows.has(key);
  if (!expandedRows.has(key)) return [row];
  load();
  return [row, detailsRow];
}

function daysOfReport({ rows: reports }) {
  const rows = (report) => {
    const day = seconds(report.run_date) / DAY;
    return deliveryRows(report, dayText(day), day);
  };
  return el("table", tableHead(["Day", ...DAY_COLUMNS]), el("tbody", reports.flatMap(rows)));
}
