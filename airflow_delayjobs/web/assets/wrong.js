// The Now view's cards for data that is recalled, is being reissued, or has changed since its reports were sent.

const WRONG_STATES = {
  recalled: ["Recalled", "bad"],
  being_corrected: ["Being corrected", "warn"],
  not_replaced: ["Reissue failed", "bad"],
  changed: ["Changed since its reports were sent", "warn"],
};

function wrongCard(wrong, now) {
  const key = JSON.stringify([wrong.catalog, wrong.key, wrong.code, wrong.run_date]);
  const [words, tone] = WRONG_STATES[wrong.state];
  const fact = (name, value, note) => el("div", el("dt", name), el("dd", el("b", value), el("span.muted", note)));
  const states = wrong.reports.map((report) => report.words.toLowerCase());
  const [first, ...rest] = [...new Set(states)].map((name) => `${states.filter((other) => other === name).length} ${name}`);
  const facts = el(
    "dl.facts",
    fact("Reports", first ?? "None", rest.join(", ")),
    fact("Run date", dayText(seconds(wrong.run_date) / DAY)),
    fact("Since", timeText(seconds(wrong.since), now)),
    fact("Readers", ...(wrong.readers.told || wrong.readers.untold || wrong.state === "recalled" ? readerText(wrong.readers) : ["Not notified"])),
  );
  const title = el("div.title", el("h3", wrong.name), el("span.chip", wrong.catalog));
  const summary = el("summary", el("div", title, el(`span.pill.${tone}`, words)), facts);
  const subject = { name: wrong.name, source: wrong.key, report: wrong.code, catalog: wrong.catalog, day: wrong.run_date };
  subject.note = wrong.state === "changed" ? "" : wrong.note;
  const card = el(
    `article.card.source.${tone === "bad" ? "missed" : "late"}`,
    keepOpen(el("details", summary, wrongTable(wrong.reports, now)), key),
    el("div.acts", Object.keys(wrong.acts).map((verb) => correctionButton(verb, subject))),
    el("p.said", wrong.state === "changed" ? wrong.note : `“${wrong.note}”`),
  );
  return withKey(card, key);
}

function wrongTable(reports, now) {
  const names = ["Due", "State", "Reason"];
  const row = ({ code, name, task, due, words, tone, reason }) => {
    const title = el("th", el("span.muted", `${code} `), logLink(name, task));
    return tableRow(title, names, [timeText(seconds(due), now), el(`span.pill.${tone}`, words), reason]);
  };
  return el("div.body.troubles", el("table", tableHead(["Report", ...names]), el("tbody", reports.map(row))));
}
