// What a click shows: how a cell or a cluster differs from all the rows, and some of its own.

const FIRST_TRAITS = 8;

// Cohen's h, which is to shares what a difference in standard deviations is to means.
function shareTrait(column, name, counts, group) {
  const [here, overall] = [shareOf(counts, group), shareOf(counts, EVERYONE)];
  const effect = 2 * (Math.asin(Math.sqrt(here)) - Math.asin(Math.sqrt(overall)));
  return { column, level: name, here: percent(here), overall: percent(overall), effect };
}

function traitOf(column, group) {
  if (column.levels) {
    const traits = column.levels.map(({ name, counts }) => shareTrait(column, name, counts, group));
    return traits.reduce((a, b) => (b.effect > a.effect ? b : a));
  }
  const [here, overall] = [meanOf(column, group), meanOf(column, EVERYONE)];
  const gaps = column.gaps && shareTrait(column, "(empty)", column.gaps, group);
  if (here === null || overall === null) return gaps;
  // The mean of a few values says less than that all the others are lacking.
  if (gaps?.effect > 0 && 2 * column.gaps[group] > page.hits[group]) return gaps;
  const effect = column.deviation ? (here - overall) / column.deviation : 0;
  return { column, here: worded(here, column), overall: worded(overall, column), effect };
}

function traitRow({ column, level, here, overall, effect }, current) {
  const size = Math.abs(effect);
  const sign =
    size < 0.2
      ? []
      : [
          html(
            "span",
            {
              class: `sign ${effect > 0 ? "above" : "below"}`,
              role: "img",
              "aria-label": effect > 0 ? "higher" : "lower",
            },
            (effect > 0 ? "▲" : "▼").repeat(size < 0.8 ? 1 : 2),
          ),
        ];
  const name = [theirs(column.name), ...(level === undefined ? [] : [": ", theirs(level)])];
  return html(
    "tr",
    { class: column === current ? "current" : "" },
    html("th", { scope: "row" }, ...name),
    html("td", {}, ...sign, here),
    html("td", {}, overall),
  );
}

function table(headings, rows) {
  const head = html(
    "tr",
    {},
    ...headings.map((text) => html("th", { scope: "col" }, theirs(text))),
  );
  return html("table", {}, html("thead", {}, head), html("tbody", {}, ...rows));
}

// The column that colours the map comes first, then those that differ most.
function summaryOf(group, current) {
  if (!page.hits[group]) return [];
  if (isHidden(group))
    return [html("p", {}, "These are too few rows to sum up without showing them.")];
  const weight = (trait) => (trait.column === current ? Number.MAX_VALUE : Math.abs(trait.effect));
  const traits = page.columns.map((column) => traitOf(column, group)).filter(Boolean);
  if (!traits.length) return [];
  const rows = traits
    .sort((a, b) => weight(b) - weight(a))
    .map((trait) => traitRow(trait, current));
  const shown = table(["Mean or share", "Here", "All rows"], rows.slice(0, FIRST_TRAITS));
  const more = html(
    "button",
    {
      type: "button",
      onclick: () => {
        shown.tBodies[0].append(...rows.slice(FIRST_TRAITS));
        more.closest("[tabindex]").focus({ preventScroll: true });
        more.remove();
      },
    },
    `Show all ${rows.length} columns`,
  );
  return rows.length > FIRST_TRAITS ? [shown, more] : [shown];
}

// The rows are in random order, so the first few of any group are a fair sample of it.
function rowsOf(group, title) {
  const belongs = (unit) => (group < UNITS ? unit : UNITS + page.clusters[unit]) === group;
  const rows = page.rows.filter(([unit]) => belongs(unit)).slice(0, page.mostRows);
  if (!rows.length) return [];
  const count = page.hits[group];
  const some =
    rows.length < count
      ? `${rows.length} of its ${counted(count, "row")}, at random`
      : counted(count, "row");
  const cells = ([, ...texts]) => texts.map((text) => html("td", {}, theirs(text)));
  const body = table(
    page.headings,
    rows.map((row) => html("tr", {}, ...cells(row))),
  );
  return [
    html("h3", {}, `${title}: ${some}`),
    html(
      "div",
      { class: "wide", tabindex: 0, role: "group", "aria-label": `Rows of ${title}` },
      body,
    ),
  ];
}
