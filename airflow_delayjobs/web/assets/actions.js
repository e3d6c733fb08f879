// The buttons of admin actions, and the dialog that previews an action and then applies it.

/** The entries of the server's action registry, by name. */
const ACTIONS = JSON.parse($("#actions").textContent);
let pendingRequest = null; // Its "digest" is that of the preview, once that is shown.
let restoreOpenerFocus; // A refresh may replace the button that opened the dialog.

function actionButton(label, onClick) {
  const button = el("button", label);
  button.addEventListener("click", onClick);
  return button;
}

/** Build a button for a late source's card. Its dialog starts with the current announcement. */
function lateSourceButton(verb, { source, key, catalog, acts, outlook: [, announcement] }, now) {
  const request = { verb, source: key ?? source, catalog };
  if (!catalog) request.dag_ids = acts[verb];
  if (verb === "cancel") request.waits_only = true;
  const eta = seconds(announcement?.eta);
  const open = () => openDialog(request, source, { eta: eta > now ? formatEta(eta, now) : "", note: announcement?.note });
  return actionButton(ACTIONS[verb].label, open);
}

/** Build a button for wrong data. The subject has a name, a catalog, a day, and a source or a report. */
function correctionButton(verb, { name, source, report, catalog, day, note }, label = ACTIONS[verb].label) {
  const title = `${name}, ${dayText(seconds(day) / DAY)}`;
  const values = ACTIONS[verb].reusesNote ? { note } : {};
  return actionButton(label, () => openDialog({ verb, ...(report ? { report } : { source }), catalog, date: day }, title, values));
}

/** Format a time as a user would type it: "11:00", or "+1 02:00" for tomorrow. */
function formatEta(instant, now) {
  const days = dayOf(instant) - dayOf(now);
  return days ? `+${days} ${clockText(instant)}` : clockText(instant);
}

function openDialog(request, title, initialValues) {
  const { label, fields } = ACTIONS[request.verb];
  pendingRequest = { ...request, timezone: state.zone };
  $("#act h2").textContent = `${label}: ${title}`;
  $("#act-fields").replaceChildren(...fields.map((field) => dialogField(field, initialValues[field.name] ?? "")));
  $("#act-fields").hidden = !fields.length;
  showPreview(null);
  restoreOpenerFocus = rememberFocus($(`#${state.view}`));
  $("#act").showModal();
  if (!fields.length) submitDialog();
}

function dialogField({ name, label, metavar }, defaultValue) {
  const isTime = metavar === "TIME";
  const input = isTime ? Object.assign(el("input"), { placeholder: "hh:mm", autocomplete: "off" }) : Object.assign(el("textarea"), { rows: 2 });
  return el("label", el("span", label, isTime && " ", isTime && el("small", state.zone)), Object.assign(input, { id: `act-${name}`, defaultValue }));
}

/** Read a field. The server keeps the old value of an empty one, so send "none" if the user has emptied it. */
function readField({ name, can_clear }) {
  const input = $(`#act-${name}`);
  return [name, input.value.trim() || (can_clear && input.defaultValue ? "none" : "")];
}

function showPreview(preview, error) {
  pendingRequest.digest = preview?.digest;
  $("#act-problem").hidden = !error;
  $("#act-problem").textContent = error?.message ?? "";
  $("#act-go").textContent = preview ? ACTIONS[pendingRequest.verb].confirmLabel : "Preview";
  $("#act-go").ariaDisabled = false;
  const items = (texts) => el("ul", texts.map((text) => el("li", text)));
  const parts = preview && [
    el("p", el("b", preview.summary)),
    items(preview.reports),
    ...preview.remarks.map((remark) => el("p.banner", remark)),
    preview.runs.length && el("details", el("summary", `The tasks, in ${count(preview.runs.length, "run")}`), items(preview.runs)),
  ];
  $("#act-preview").replaceChildren(...(parts ?? []).filter(Boolean));
}

/** Fetch the preview, or apply the action if its preview is already shown. */
async function submitDialog() {
  if ($("#act-go").ariaDisabled === "true") return;
  const request = pendingRequest;
  const { verb, ...body } = { ...request, ...Object.fromEntries(ACTIONS[request.verb].fields.map(readField)), dry_run: !request.digest };
  $("#act-go").ariaDisabled = true; // The "disabled" attribute would drop the keyboard focus.
  const [preview, error] = await fetchApi(`v1/actions/${verb}`, {}, body).then((result) => [result], (failure) => [null, failure]);
  if (request !== pendingRequest) return;
  if (error || body.dry_run) return showPreview(preview, error);
  $("#act").close();
  refresh();
}

$("#act-go").addEventListener("click", submitDialog);
$("#act-fields").addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (!event.repeat) submitDialog(); // Holding the key down must not confirm the preview.
});
$("#act").addEventListener("close", () => restoreOpenerFocus());
$("#act-close").addEventListener("click", () => $("#act").close());
$("#act-fields").addEventListener("input", () => {
  pendingRequest = { ...pendingRequest }; // Discard any preview that is still loading for the old values.
  showPreview(null);
});
