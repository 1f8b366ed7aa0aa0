// Numbers, times and the protos' enums, as people read them.

const whole = new Intl.NumberFormat("en");
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 2 });
const day = new Intl.DateTimeFormat("en", { month: "short", day: "numeric" });
const ENUM_PREFIX = /^(RUN_STATUS|CALL_STATE|INSTANCE_STATE|EVENT_KIND|REPLAY_VERDICT|[A-Z]+)_/;

export const NONE = "–";
export const count = (value) => whole.format(value);
export const amount = (value) => rough.format(value);
export const rate = (perSecond) => `${compact.format(perSecond)}/s`;
export const percent = (part) =>
  `${part < 0.1 ? compact.format(part * 100) : Math.round(part * 100)}%`;
export const plural = (value, noun) => `${count(value)} ${noun}${Number(value) === 1 ? "" : "s"}`;

/** "PHASE_ROLLED_BACK" is "rolled back". */
export const words = (name) => name.replace(ENUM_PREFIX, "").replaceAll("_", " ").toLowerCase();

/** Takes seconds, or a protobuf `Duration` such as "0.25s". */
export function duration(value) {
  const seconds = parseFloat(value);
  if (!(seconds > 0)) return NONE;
  if (seconds < 0.9995) return `${amount(seconds * 1000)} ms`;
  return seconds < 120 ? `${amount(seconds)} s` : `${amount(seconds / 60)} min`;
}

/** Takes seconds since 1970, or a protobuf `Timestamp`. Today's date is left out. */
export function clock(value) {
  const date = new Date(typeof value === "number" ? value * 1000 : value);
  const time = date.toTimeString().slice(0, "00:00:00".length);
  return date.toDateString() === new Date().toDateString() ? time : `${day.format(date)}, ${time}`;
}

export function usage({ input_tokens, output_tokens, cached_tokens, cost }) {
  const cached = Number(cached_tokens) ? ` (${count(cached_tokens)} cached)` : "";
  const price = cost ? `, cost ${amount(cost)}` : "";
  return `${count(input_tokens)} tokens in${cached}, ${count(output_tokens)} out${price}`;
}

export const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

/** Lays out JSON without parsing it, so it may be cut short, and its numbers keep every digit. */
export function indent(json) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.max(0, Math.min(depth, 16)))}`;
  return json.replace(/"(?:[^"\\]|\\.)*"?|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/gs, (token) => {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if ("{[,".includes(token)) return token + newLine();
    if ("}]".includes(token)) return newLine() + token;
    return token === ":" ? ": " : token.trim();
  });
}
