// Values in the data's own units, and the elements that show them. Text never passes as markup.

const DAY = 86_400;
const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 9 });
const PLAIN = new Intl.NumberFormat("en", { maximumFractionDigits: 9, useGrouping: false });
const TIME_UNITS = [
  ["days", 1],
  ["hours", 24],
  ["minutes", 1440],
  ["seconds", DAY],
];

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
// Users' text, kept from reordering the words around it.
const theirs = (text) => html("bdi", {}, text);

const counted = (count, noun) => `${GROUPED.format(count)} ${noun}${count === 1 ? "" : "s"}`;

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share < 1 && share > 0.999) return ">99.9%";
  return `${Number((100 * share).toFixed(share < 0.1 || share > 0.99 ? 1 : 0))}%`;
}

// `power` is that of the last digit that is known.
function number(value, power, isGrouped = true) {
  const size = Math.abs(value);
  if (size && (size >= 1e15 || power < -9)) {
    const digits = Math.floor(Math.log10(size)) - power;
    return value.toExponential(Math.min(Math.max(digits, 0), 14));
  }
  const rounded = Number(value.toFixed(Math.min(Math.max(-power, 0), 9))) + 0;
  return (isGrouped ? GROUPED : PLAIN).format(rounded);
}

function worded(value, { kind, power, deviation }) {
  if (kind === "date") {
    const moment = new Date(Math.round(value * DAY) * 1000);
    if (Number.isNaN(moment.getTime())) return "out of range";
    const [day, time] = moment.toISOString().split("T");
    return power < -1 ? `${day} ${time.slice(0, power < -3 ? 8 : 5)}` : day;
  }
  const isYear = value > 1800 && value < 2100 && deviation < 50;
  if (kind !== "duration") return number(value, power, !isYear);
  const fits = ([, perDay]) => Math.abs(value) * perDay >= 2;
  const [unit, perDay] = TIME_UNITS.find(fits) ?? TIME_UNITS.at(-1);
  return `${number(value * perDay, power + Math.floor(Math.log10(perDay)))} ${unit}`;
}
