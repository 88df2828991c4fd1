// Drawing the map, and following the pointer, the keys and the controls.

const part = (name) => document.getElementById(`map-${name}`);
const picture = part("picture");
const ROLES = [
  ["map", "The map"],
  ["target", "To predict"],
  ["input", "Trained on"],
  ["other", "Not trained on"],
];
const STEPS = new Map([
  ["ArrowLeft", [0, -1]],
  ["ArrowRight", [0, 1]],
  ["ArrowUp", [-1, 0]],
  ["ArrowDown", [1, 0]],
]);
const positions = Array.from({ length: UNITS }, (_, unit) => {
  const [row, column] = [Math.floor(unit / WIDTH), unit % WIDTH];
  return page.hexagonal ? [column + (row % 2) / 2, row * Math.sqrt(0.75)] : [column, row];
});
// A cell of this many rows has its full size. By the very fullest, all others could be specks.
const manyHits = Float64Array.from(occupied, (unit) => page.hits[unit]).sort()[
  Math.floor(0.9 * occupied.length)
];

let layer, view;
let chosen = null;
// Where the arrow keys go on from.
let cursor = occupied[0] ?? 0;

function outline(unit, size = 1) {
  const [x, y] = positions[unit];
  const corners = page.corners.map(([dx, dy]) =>
    [x + size * dx, y + size * dy].map((at) => at.toFixed(3)),
  );
  return `M${corners.join("L")}Z`;
}

const cells = positions.map((_, unit) => svg("path", { "data-unit": unit }));
for (const cell of cells) part("cells").append(cell);

function paint() {
  const isSized = part("sized").checked;
  let [hasEmpty, hasUnknown] = [false, false];
  cells.forEach((cell, unit) => {
    const hits = page.hits[unit];
    const colour = hits || view.reachesEmpty ? view.colour(unit) : null;
    const size = isSized ? Math.min(Math.max(Math.sqrt(hits / manyHits), 0.2), 1) : 1;
    cell.setAttribute("d", outline(unit, hits ? size : 0.72));
    cell.setAttribute("class", hits ? "" : colour ? "empty tinted" : "empty");
    cell.style.fill = hits ? (colour ?? UNKNOWN) : "";
    cell.style.stroke = hits ? "" : (colour ?? "");
    hasEmpty ||= !hits;
    hasUnknown ||= hits > 0 && !colour;
  });
  const hollow = swatch("none", "no rows");
  hollow.className = "hollow";
  const unknown = page.fewest > 1 ? `fewer than ${page.fewest} values` : "no value";
  part("legend").replaceChildren(
    ...view.legend,
    ...(hasEmpty ? [hollow] : []),
    ...(hasUnknown ? [swatch(UNKNOWN, unknown)] : []),
  );
}

function recolour() {
  view = layer.views[part("view").selectedIndex].make();
  paint();
  show();
}

function chooseLayer() {
  layer = LAYERS[part("layer").value];
  part("view").replaceChildren(...layer.views.map(({ name }) => html("option", {}, name)));
  part("view").parentNode.hidden = !layer.column;
  part("about").textContent = layer.about ?? "";
  recolour();
}

function titleOf(group) {
  if (group >= UNITS) return `Cluster ${group - UNITS}`;
  return `Cell (${Math.floor(group / WIDTH)}, ${group % WIDTH})`;
}

function sizeOf(group) {
  const hits = page.hits[group];
  return hits
    ? `${counted(hits, "row")}, ${percent(hits / page.hits[EVERYONE])} of all`
    : "no rows";
}

function readOut(group) {
  if (group === null) return "Click a cell, or move over the map with the arrow keys.";
  if (group >= UNITS) return `${titleOf(group)} · ${sizeOf(group)}`;
  const words = page.hits[group] || view.reachesEmpty ? view.words(group) : "";
  const cluster = page.clusters && `cluster ${page.clusters[group]}`;
  return [
    titleOf(group),
    cluster,
    counted(page.hits[group], "row"),
    words && `${layer.column ? layer.name : "distance"}: ${words}`,
  ]
    .filter(Boolean)
    .join(" · ");
}

function show() {
  const isCell = chosen !== null && chosen < UNITS;
  const isCluster = chosen !== null && !isCell;
  part("cursor").setAttribute("d", isCell ? outline(chosen) : "");
  const others = isCluster
    ? [...cells.keys()].filter((unit) => UNITS + page.clusters[unit] !== chosen)
    : [];
  part("veil").setAttribute("d", others.map((unit) => outline(unit, 1.02)).join(""));
  part("readout").textContent = part("spoken").textContent = readOut(chosen);
  part("overview").hidden = chosen !== null;
  part("details").hidden = chosen === null;
  part("rows").replaceChildren(...(chosen === null ? [] : rowsOf(chosen, titleOf(chosen))));
  if (chosen === null) return;
  const cluster = page.clusters?.[chosen];
  const home =
    isCell && page.clusters
      ? [
          ", in ",
          html(
            "button",
            {
              type: "button",
              class: "link",
              onclick: () => open(UNITS + cluster),
            },
            `cluster ${cluster}`,
          ),
        ]
      : [];
  part("title").textContent = titleOf(chosen);
  part("summary").replaceChildren(
    html("p", {}, sizeOf(chosen), ...home),
    ...summaryOf(chosen, layer.column),
  );
}

function choose(group) {
  chosen = group;
  if (group !== null && group < UNITS) cursor = group;
  show();
}

// From a button that is about to be hidden, and would take the focus with it.
function open(group) {
  choose(group);
  part("details").focus({ preventScroll: true });
}

function close() {
  const button = part("overview").querySelector(`button[data-cluster="${chosen - UNITS}"]`);
  choose(null);
  (button ?? picture).focus({ preventScroll: true });
}

// The nearest cell, since small cells leave gaps between them.
function groupAt(event) {
  const badge = event.target.closest("[data-cluster]");
  if (badge) return UNITS + Number(badge.dataset.cluster);
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(
    picture.getScreenCTM().inverse(),
  );
  let [nearest, least] = [null, 0.71];
  positions.forEach(([unitX, unitY], unit) => {
    const distance = Math.hypot(unitX - x, unitY - y);
    if (distance < least) [nearest, least] = [unit, distance];
  });
  return nearest;
}

function move(event) {
  if (!STEPS.has(event.key)) return;
  event.preventDefault();
  const [down, across] = chosen === cursor ? STEPS.get(event.key) : [0, 0];
  const within = (at, count) =>
    page.toroidal ? (at + count) % count : Math.min(Math.max(at, 0), count - 1);
  choose(
    within(Math.floor(cursor / WIDTH) + down, HEIGHT) * WIDTH +
      within((cursor % WIDTH) + across, WIDTH),
  );
}

// Numbers keep their size on the screen, whatever that of the cells.
function sizeBadges() {
  const pixels = picture.getScreenCTM()?.a;
  if (pixels) picture.style.setProperty("--pixel", 1 / pixels);
}

for (const [role, label] of ROLES) {
  const options = LAYERS.flatMap((each, value) =>
    each.role === role ? html("option", { value }, each.name) : [],
  );
  if (options.length) part("layer").append(html("optgroup", { label }, ...options));
}
const firstTarget = LAYERS.findIndex(({ role }) => role === "target");
part("layer").value = page.isSupervised || !page.clusters ? Math.max(firstTarget, 0) : 0;

part("layer").addEventListener("change", chooseLayer);
part("view").addEventListener("change", recolour);
part("sized").addEventListener("change", paint);
part("back").addEventListener("click", close);
part("section").addEventListener(
  "keydown",
  (event) => event.key === "Escape" && chosen !== null && close(),
);
picture.addEventListener("click", (event) => choose(groupAt(event)));
picture.addEventListener("keydown", move);
picture.addEventListener(
  "pointermove",
  (event) => (part("readout").textContent = readOut(groupAt(event) ?? chosen)),
);
picture.addEventListener("pointerleave", () => (part("readout").textContent = readOut(chosen)));
for (const button of part("overview").querySelectorAll("button")) {
  button.addEventListener("click", () => open(UNITS + Number(button.dataset.cluster)));
}
new ResizeObserver(sizeBadges).observe(picture);
chooseLayer();
