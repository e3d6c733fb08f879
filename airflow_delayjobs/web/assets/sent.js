// The details of a delivery in the Reports view: who was sent what, and the buttons for corrections.

const SENT_COLUMNS = ["To", "What", "Result", "Revision", "File", "SHA-256"];
const SENT_KINDS = {
  first: "Report",
  cleared: "Report, sent again",
  asked: "Report, sent again",
  reissued: "Report, corrected",
  on_course: "Notice: no longer at risk",
};
const EVIDENCE = {
  accepted: "Accepted by the server",
  refused: "Not sent",
  saved: "Saved to a folder, not mailed",
  assumed: "Assumed: your own code sends it",
};

function sentDetails({ rows, may_see_addresses, has_missed_readers, subjects }, report) {
  const ownRows = rows.filter((row) => seconds(row.due) === seconds(report.due));
  const query = { date: report.run_date, code: report.code, catalog: report.catalog, timezone: state.zone };
  const download = Object.assign(el("a.button", "Download"), { href: `api/sent.csv?${new URLSearchParams(query)}`, download: "" });
  const verbs = Object.keys(ACTIONS).filter((verb) => ACTIONS[verb].isCorrection);
  const buttons = report.sent ? subjects.flatMap((subject) => verbs.map((verb) => subjectButton(verb, subject, report))) : [];
  const ownSubject = subjects.find((subject) => subject.report);
  if (ownSubject && has_missed_readers) buttons.push(subjectButton("retry", ownSubject, report));
  const note = may_see_addresses ? explainMissingRows(ownRows, report) : "To see the recipients, you need permission to read the catalog's asset.";
  return el("div", note && el("p.muted", note), ownRows.length && sentTable(ownRows, report), el("div.buttons", ownRows.length && download, buttons));
}

function explainMissingRows(rows, report) {
  if (!["ready", "incomplete"].includes(report.state)) return !rows.length && "Nothing has been sent.";
  return rows.every((row) => row.kind !== "report") && "It was sent, but its recipients were not recorded.";
}

function subjectButton(verb, subject, { catalog, run_date }) {
  const label = `${ACTIONS[verb].label} ${subject.source ? `all from ${subject.name}` : "this report"}`;
  return correctionButton(verb, { ...subject, catalog, day: run_date }, label);
}

function sentTable(rows, report) {
  const row = ({ at, to, kind, why, note, revision, file, sha256, part, evidence, reason }) => {
    const result = [EVIDENCE[evidence], reason && el("div.muted", reason)];
    const what = [SENT_KINDS[why ?? kind] ?? `Notice: ${kind.replace("_", " ")}`, note && el("div.muted", `“${note}”`)];
    const checksum = sha256 && Object.assign(el("code", sha256.slice(0, 12)), { title: sha256 });
    const time = el("th", at ? timeText(seconds(at), seconds(report.due)) : "");
    return tableRow(time, SENT_COLUMNS, [to, what, result, revision && String(revision), [file, part && el("div.muted", part)], checksum]);
  };
  return el("table", tableHead(["At", ...SENT_COLUMNS]), el("tbody", rows.map(row)));
}
