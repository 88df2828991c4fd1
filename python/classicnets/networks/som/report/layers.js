// The ways to colour the map. A view gives each cell a colour and some words, and has a legend.

const page = JSON.parse(document.getElementById("map-data").textContent);
const [HEIGHT, WIDTH] = page.shape;
const UNITS = HEIGHT * WIDTH;
// The groups are the units, the clusters, and all the rows.
const EVERYONE = page.hits.length - 1;
const CLUSTERS = EVERYONE - UNITS;
// Viridis: its lightness rises evenly, so it reads in grey and with any colour blindness.
const RAMP = [
  [68, 1, 84],
  [72, 45, 123],
  [59, 82, 139],
  [44, 114, 142],
  [33, 145, 140],
  [40, 174, 128],
  [94, 201, 98],
  [173, 220, 48],
  [253, 231, 37],
];
const HUES = 8;
const REST = "var(--rest)";
const UNKNOWN = "url(#unknown)";

const hue = (index) => `var(--hue-${index % HUES})`;
const isHidden = (group) => page.hits[group] < page.fewest;
const occupied = [...Array(UNITS).keys()].filter((unit) => page.hits[unit]);

function ramp(fraction) {
  const place = fraction * (RAMP.length - 1);
  const below = Math.min(Math.floor(place), RAMP.length - 2);
  const mixed = RAMP[below].map(
    (from, at) => from + (RAMP[below + 1][at] - from) * (place - below),
  );
  return `rgb(${mixed.map(Math.round).join(", ")})`;
}

function meanOf({ base, steps, power }, group) {
  return steps[group] === null ? null : (base + steps[group]) * 10 ** power;
}

const shareOf = (counts, group) => (isHidden(group) ? null : counts[group] / page.hits[group]);

// A category's empty cells are one more level.
for (const { levels } of page.columns.filter((column) => column.levels)) {
  const counts = page.hits.map((hits, group) =>
    isHidden(group) ? 0 : levels.reduce((rest, level) => rest - level.counts[group], hits),
  );
  if (counts[EVERYONE]) levels.push({ name: "(empty)", counts, isPooled: true });
}

function swatch(fill, ...label) {
  const box = svg(
    "svg",
    { viewBox: "-0.5 -0.5 1 1", "aria-hidden": true },
    svg("path", { d: `M${page.corners.join("L")}Z`, style: `fill: ${fill}` }),
  );
  return html("li", {}, box, html("span", {}, ...label));
}

// Nothing is clipped: only the highest cell gets the brightest colour.
function scaled(valueOf, words, { from, units = occupied, mayBeLog = false } = {}) {
  const values = Float64Array.from(units.map(valueOf).filter((value) => value !== null)).sort();
  const [low, high] = [from ?? values[0], values.at(-1)];
  const isLog = mayBeLog && low > 0 && high > 100 * low && values[values.length >> 1] < high / 10;
  const [there, back] = isLog ? [Math.log, Math.exp] : [(value) => value, (value) => value];
  const span = there(high) - there(low);
  const colour = (value) => ramp(span ? (there(value) - there(low)) / span : high ? 0.5 : 0);
  let legend = [];
  if (span) {
    const stops = RAMP.map((_, at) => ramp(at / (RAMP.length - 1))).join(", ");
    const ticks = [low, back(there(low) + span / 2), high].map((tick) =>
      html("span", {}, words(tick)),
    );
    const bar = html("div", {
      class: "ramp",
      style: `background: linear-gradient(90deg, ${stops})`,
    });
    const note = isLog ? [html("li", {}, "logarithmic scale")] : [];
    legend = [
      html("li", { class: "scale" }, bar, html("div", { class: "ticks" }, ...ticks)),
      ...note,
    ];
  } else if (values.length) {
    legend = [swatch(colour(high), `${words(high)} in every cell`)];
  }
  return {
    legend,
    colour: (unit) => (valueOf(unit) === null ? null : colour(valueOf(unit))),
    words: (unit) => (valueOf(unit) === null ? null : words(valueOf(unit))),
  };
}

function commonest({ levels }) {
  const leader = (unit) =>
    isHidden(unit) ? null : levels.reduce((a, b) => (b.counts[unit] > a.counts[unit] ? b : a));
  const wins = new Map();
  for (const level of occupied.map(leader)) wins.set(level, (wins.get(level) ?? 0) + 1);
  const leaders = levels.filter((level) => wins.has(level));
  const named = leaders
    .filter((level) => !level.isPooled)
    .sort((a, b) => wins.get(b) - wins.get(a));
  const hued = named.slice(0, HUES - 1);
  const rest = leaders.filter((level) => !hued.includes(level));
  const legend = hued.map((level, at) => swatch(hue(at), theirs(level.name)));
  if (rest.length) legend.push(swatch(REST, rest.length > 1 ? "any other" : theirs(rest[0].name)));
  return {
    legend,
    colour: (unit) =>
      leader(unit) && (hued.includes(leader(unit)) ? hue(hued.indexOf(leader(unit))) : REST),
    words: (unit) =>
      leader(unit) && `${leader(unit).name} (${percent(shareOf(leader(unit).counts, unit))})`,
  };
}

function shareView(level, counts) {
  const make = () => {
    const view = scaled((unit) => shareOf(counts, unit), percent, { from: 0 });
    return { ...view, words: (unit) => view.words(unit) && `${level} (${view.words(unit)})` };
  };
  return { name: `Share: ${level}`, make };
}

function viewsOf(column) {
  if (column.levels) {
    const shares = column.levels.map(({ name, counts }) => shareView(name, counts));
    const leading = { name: "Commonest", make: () => commonest(column) };
    // Of two values, the rarer one's share says it all.
    const isPair = column.levels.filter((level) => !level.isPooled).length === 2;
    return isPair
      ? [shares[1], ...shares.filter((_, at) => at !== 1), leading]
      : [leading, ...shares];
  }
  const words = (value) => worded(value, column);
  const options = { mayBeLog: column.kind !== "date" };
  const mean = { name: "Mean", make: () => scaled((unit) => meanOf(column, unit), words, options) };
  return column.gaps ? [mean, shareView("(empty)", column.gaps)] : [mean];
}

const ownLayer = (name, about, make) => ({ name, about, role: "map", views: [{ name, make }] });
const clusterLayer = ownLayer("Cluster", "", () => ({
  // Beyond these the colours repeat, and only the numbers tell.
  legend: CLUSTERS > HUES ? [] : [...Array(CLUSTERS).keys()].map((at) => swatch(hue(at), `${at}`)),
  colour: (unit) => hue(page.clusters[unit]),
  words: () => "",
  reachesEmpty: true,
}));
const hitsLayer = ownLayer("Rows in the cell", "", () => ({
  ...scaled(
    (unit) => page.hits[unit],
    (count) => counted(Math.round(count), "row"),
    { mayBeLog: true },
  ),
  words: () => "",
}));
const distanceLayer = ownLayer(
  "Distance to neighbours (U-matrix)",
  "Bright ridges part rows that are unlike. Dark basins hold rows that are alike.",
  () => ({
    ...scaled(
      (unit) => meanOf(page.distances, unit),
      (value) => number(value, page.distances.power),
      { units: [...Array(UNITS).keys()] },
    ),
    reachesEmpty: true,
  }),
);
const LAYERS = [
  ...(page.clusters ? [clusterLayer] : []),
  hitsLayer,
  distanceLayer,
  ...page.columns.map((column) => ({ ...column, column, views: viewsOf(column) })),
];
