// Search, and labels that follow the zoom. Text from the model is never parsed as HTML.

const MAX_RESULTS = 12;
const MAX_MARKED_MATCHES = 1000;
const MAX_LABELS = 300;
const LABEL_DELAY_MS = 120; // labels are selected again when a drag or zoom pauses
const CELL_WIDTH = 12, CELL_HEIGHT = 9; // in pixels, of the grid that detects overlapping labels
const POINTS_AROUND_RESULT = 60;

const getElement = (id) => document.getElementById(id);
const normalizeText = (text) => text.normalize("NFKC").toLowerCase().replaceAll("_", " ").trim();

// A canvas does not redraw when a font arrives.
await Promise.allSettled([...document.fonts].map((font) => font.load()));
const item = JSON.parse(getElement("plot").textContent);
if (hasHardwareWebGl()) item.doc.roots[0].attributes.output_backend = "webgl";
const [view] = await Bokeh.embed.embed_item(item, "map");
await view.ready;
const { x_range: xRange, y_range: yRange, document: models } = view.model;
const [points, matches, labels] = ["points", "matches", "labels"].map((name) =>
  models.get_model_by_name(name),
);
const { x, y, word: words, name: names, value: values, label: texts } = points.data;
const allRows = [...words.keys()];
const searchKeys = allRows.map((row) => [words[row], names[row], values[row]].map(normalizeText));
const measuringContext = document.createElement("canvas").getContext("2d");
measuringContext.font = `13px ${getComputedStyle(document.body).fontFamily}`;
const labelWidths = [];
let matchedRows = [], focusedRows = [], labelTimer;

/** Emulated WebGL is far slower than the 2D canvas, which draws a sample of points during a drag. */
function hasHardwareWebGl() {
  const context = document.createElement("canvas").getContext("webgl", { failIfMajorPerformanceCaveat: true });
  const extension = context?.getExtension("WEBGL_debug_renderer_info");
  const renderer = extension ? context.getParameter(extension.UNMASKED_RENDERER_WEBGL) : "";
  return Boolean(context) && !/swiftshader|llvmpipe|software|basic render/i.test(renderer);
}

function getCoordinates(rows) {
  return { x: rows.map((row) => x[row]), y: rows.map((row) => y[row]) };
}

/** Label the visible points without overlaps: search results first, then in the model's order. */
function updateLabels() {
  const { x_scale: xScale, y_scale: yScale, bbox } = view.frame;
  const occupiedCells = new Set(), rows = [];
  for (const row of [...focusedRows, ...matchedRows, ...allRows]) {
    const screenX = xScale.compute(x[row]), screenY = yScale.compute(y[row]);
    if (!bbox.contains(screenX, screenY)) continue;
    const halfWidth = (labelWidths[row] ??= measuringContext.measureText(texts[row]).width) / 2;
    const line = Math.floor(screenY / CELL_HEIGHT), cells = [];
    const lastColumn = Math.floor((screenX + halfWidth) / CELL_WIDTH);
    for (let column = Math.floor((screenX - halfWidth) / CELL_WIDTH); column <= lastColumn; column++) {
      cells.push(4096 * line + column, 4096 * (line + 1) + column, 4096 * (line + 2) + column);
    }
    if (cells.some((cell) => occupiedCells.has(cell))) continue;
    cells.forEach((cell) => occupiedCells.add(cell));
    if (rows.push(row) === MAX_LABELS) break;
  }
  labels.data = { ...getCoordinates(rows), text: rows.map((row) => texts[row]) };
}

function scheduleLabelUpdate() {
  clearTimeout(labelTimer);
  labelTimer = setTimeout(updateLabels, LABEL_DELAY_MS);
}

function zoomToRow(row) {
  const distances = Float64Array.from(x, (_, i) => Math.hypot(x[i] - x[row], y[i] - y[row])).sort();
  const radius = distances[Math.min(POINTS_AROUND_RESULT, distances.length - 1)] || 1;
  const { width, height } = view.frame.bbox, scale = radius / Math.min(width, height);
  xRange.have_updated_interactively = yRange.have_updated_interactively = true; // no autoscaling
  xRange.setv({ start: x[row] - scale * width, end: x[row] + scale * width });
  yRange.setv({ start: y[row] - scale * height, end: y[row] + scale * height });
  focusedRows = [row];
  scheduleLabelUpdate();
}

function createResultItem(row) {
  const listItem = document.createElement("li"), button = document.createElement("button");
  button.textContent = `${words[row]} ${names[row]}`.trim();
  button.addEventListener("click", () => zoomToRow(row));
  listItem.append(button);
  return listItem;
}

/** Find the rows whose word, name or value contains the query. Equal words come first. */
function searchPoints() {
  const text = getElement("search").value.trim(), query = normalizeText(text);
  const getRank = (row) => (words[row] === text ? 0 : searchKeys[row].slice(0, 2).includes(query) ? 1 : 2);
  const isMatch = (row) => words[row] === text || (query && searchKeys[row].some((key) => key.includes(query)));
  const rows = allRows.filter(isMatch).sort((a, b) => getRank(a) - getRank(b));
  matchedRows = rows.slice(0, MAX_MARKED_MATCHES);
  focusedRows = [];
  matches.data = getCoordinates(matchedRows);
  const total = `${words.length.toLocaleString("en")} points`;
  getElement("status").textContent = text ? `${rows.length.toLocaleString("en")} of ${total}` : total;
  getElement("results").replaceChildren(...rows.slice(0, MAX_RESULTS).map(createResultItem));
  scheduleLabelUpdate();
}

xRange.change.connect(scheduleLabelUpdate);
yRange.change.connect(scheduleLabelUpdate);
window.addEventListener("resize", scheduleLabelUpdate);
getElement("search").addEventListener("input", searchPoints);
getElement("search").addEventListener("keydown", (event) => {
  // Enter also confirms a conversion in a Japanese input method.
  if (event.key === "Enter" && !event.isComposing && matchedRows.length) zoomToRow(matchedRows[0]);
});
searchPoints();
getElement("search").disabled = false;
