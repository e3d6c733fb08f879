// Instants are seconds since 1970. A "day" is a date with no zone, counted in days since 1970.

const DAY = 86400;
const formats = new Map();

function formatter(zone, options) {
  const key = zone + JSON.stringify(options);
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat("en-GB", { timeZone: zone, hourCycle: "h23", ...options }));
  return formats.get(key);
}

/** Return the wall-clock time of an instant in the chosen zone, as seconds since 1970. */
function wallTime(instant) {
  const fields = ["year", "month", "day", "hour", "minute", "second"];
  const options = Object.fromEntries(fields.map((field) => [field, "numeric"]));
  const parts = formatter(state.zone, options).formatToParts(instant * 1000);
  const [year, month, ...rest] = fields.map((field) => +parts.find((part) => part.type === field).value);
  return Date.UTC(year, month - 1, ...rest) / 1000;
}

const dayOf = (instant) => Math.floor(wallTime(instant) / DAY);

/** Return the instant at which a day begins. Both of the zone's offsets around that day are tried. */
function dayStart(day) {
  const candidates = [-DAY, DAY].map((shift) => day * DAY - (wallTime(day * DAY + shift) - (day * DAY + shift)));
  return Math.min(...candidates.filter((instant) => dayOf(instant) >= day));
}

const seconds = (iso) => Date.parse(iso) / 1000;
const dateOf = (day) => new Date(day * DAY * 1000);
const SHORT_DATE = { weekday: "short", day: "numeric", month: "short" };
const dayText = (day, options = SHORT_DATE) => formatter("UTC", options).format(dateOf(day)).replace(",", "");
const clockText = (instant) => formatter(state.zone, { hour: "2-digit", minute: "2-digit" }).format(instant * 1000);
const fullText = (instant) => `${dayText(dayOf(instant))}, ${clockText(instant)}`;

/** Format a time, with its date if that differs from the date of `near`. */
const timeText = (instant, near) => (dayOf(instant) === dayOf(near) ? clockText(instant) : fullText(instant));

function durationText(duration) {
  if (duration < 59.5) return `${Math.max(Math.round(duration), 0)} s`;
  const minutes = Math.round(duration / 60);
  const parts = [[Math.floor(minutes / 1440), "d"], [Math.floor(minutes / 60) % 24, "h"], [minutes % 60, "min"]];
  return parts.filter(([number]) => number).slice(0, 2).map((part) => part.join(" ")).join(" ");
}
