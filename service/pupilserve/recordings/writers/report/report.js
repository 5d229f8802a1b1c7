// The report's charts, which share one time range, and its table of closures.

const PLOT_HEIGHT_PX = 130;
const LANE_HEIGHT_PX = 17;
const TIME_AXIS_HEIGHT_PX = 24;
const VALUE_AXIS_WIDTH_PX = 58;
const MIN_VISIBLE_DURATION_S = 0.1;
const EVENT_MARGIN_S = 2;
const TICK_INTERVALS_S = [
  0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200,
  21600,
];
const LINE_COLOURS = ["#1767c9", "#d9700a", "#1c2430", "#14866d"];
const AXIS_STYLE = {
  stroke: "#566273",
  font: "12px system-ui",
  grid: { stroke: "#1c243012", width: 1 },
  ticks: { show: false },
};
// A null mode of uPlot.join. Without it, one line's gap would end at another line's next point.
const NULL_EXPAND = 2;
const EVENT_COLOURS = {
  blink: "#8a63d2",
  long: "#4b2a91",
  lost: "#e0605e",
  rejected: "#a31515",
  dropped: "#b8860b",
  gap: "#7a8594",
  restart: "#1c2430",
};

const getElement = (id) => document.getElementById(id);
const createElement = (tag, properties) => Object.assign(document.createElement(tag), properties);
const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

const layout = JSON.parse(getElement("layout").textContent);
const spoolElements = [...document.querySelectorAll(".spool")];
const closures = await readSpool(spoolElements.pop(), layout.closureColumns);
const eyeTables = await Promise.all(
  spoolElements.map((element) => readSpool(element, layout.columns)),
);
const eventsByEye = eyeTables.map((table, eyeIndex) =>
  extractEvents(table, eyeIndex, closures, layout.durationsS[eyeIndex]),
);
const totalDurationS = Math.max(
  MIN_VISIBLE_DURATION_S,
  ...eyeTables.map(({ time }, eyeIndex) => (time[0] ?? 0) + layout.durationsS[eyeIndex]),
);
const lineLabels = [
  ...new Set(layout.plots.flatMap(({ lines }) => lines.map(({ label }) => label))),
];
const charts = [];
let visibleRange = [0, totalDurationS];

/** Formats as minutes:seconds. */
function formatTime(timeS, decimalPlaces) {
  const roundedS = Number(timeS.toFixed(decimalPlaces));
  const width = decimalPlaces ? decimalPlaces + 3 : 2;
  const seconds = (roundedS % 60).toFixed(decimalPlaces).padStart(width, "0");
  return `${Math.floor(roundedS / 60)}:${seconds}`;
}

/** A uPlot point filter. A value with no neighbour has no line segment, so it needs a marker. */
function findIsolatedPoints(chart, seriesIndex, showsAllPoints) {
  if (showsAllPoints) return null;
  const values = chart.data[seriesIndex];
  const hasValue = (index) => Number.isFinite(values[index]);
  // uPlot.join leaves undefined at the times that belong only to other series.
  const indexes = [...values.keys()].filter((index) => values[index] !== undefined);
  return indexes.filter(
    (index, position) =>
      hasValue(index) && !hasValue(indexes[position - 1]) && !hasValue(indexes[position + 1]),
  );
}

function fillIntervals(chart, intervals, top, height, minWidthPx) {
  const { left, width } = chart.bbox;
  const [visibleStartS, visibleEndS] = visibleRange;
  const computeX = (timeS) =>
    left +
    (width * (clamp(timeS, ...visibleRange) - visibleStartS)) / (visibleEndS - visibleStartS);
  for (const [startS, endS] of intervals) {
    if (endS < visibleStartS || startS > visibleEndS) continue;
    const x = computeX(startS);
    chart.ctx.fillRect(x, top, Math.max(computeX(endS) - x, minWidthPx), height);
  }
}

/** Draws a vertical bar from each point's `min` to its `max`. */
function fillEnvelope(chart, points, colour) {
  chart.ctx.fillStyle = colour;
  for (const { timeS, min, max } of points) {
    if (!(max > min) || timeS < visibleRange[0] || timeS > visibleRange[1]) continue;
    const [top, bottom] = [max, min].map((value) => chart.valToPos(value, "y", true));
    const left = chart.valToPos(timeS, "x", true) - devicePixelRatio / 2;
    chart.ctx.fillRect(left, top, devicePixelRatio, bottom - top);
  }
}

/**
 * Appends a chart, and returns its caption element.
 *
 *   getVisibleData(widthPx)  returns uPlot's data for `visibleRange`
 *   drawBackground(chart)    draws behind the lines
 *   updateReadout(timeS)     receives the cursor's time, or null if the cursor is outside
 */
function addChart(
  title,
  heightPx,
  { yAxis, yRange, series = [], drawBackground, getVisibleData, updateReadout },
) {
  const [figure, caption] = [createElement("figure"), createElement("figcaption")];
  caption.append(createElement("b", { textContent: title }));
  figure.append(caption);
  getElement("traces").append(figure);
  const options = {
    width: figure.clientWidth,
    height: heightPx,
    padding: [6, 22, 0, 0],
    legend: { show: false },
    cursor: {
      y: false,
      points: { show: false },
      sync: {
        key: "time",
        filters: { pub: (type) => type === "mousemove" || type === "mouseleave" },
      },
      drag: { setScale: false, dist: 4 },
      bind: { dblclick: () => () => setVisibleRange(0, totalDurationS) },
    },
    scales: { x: { time: false, range: () => [...visibleRange] }, y: { range: yRange } },
    axes: [
      {
        ...AXIS_STYLE,
        size: TIME_AXIS_HEIGHT_PX,
        space: 62,
        incrs: TICK_INTERVALS_S,
        values: (_chart, ticksS, _axisIndex, _spacePx, intervalS) =>
          ticksS.map((timeS) => formatTime(timeS, intervalS >= 1 ? 0 : intervalS >= 0.1 ? 1 : 2)),
      },
      { ...AXIS_STYLE, size: VALUE_AXIS_WIDTH_PX, space: 24, ...yAxis },
    ],
    series: [{}, ...series],
    hooks: {
      drawAxes: [
        (chart) => {
          chart.ctx.save();
          drawBackground(chart);
          chart.ctx.restore();
        },
      ],
      setCursor: [
        (chart) => {
          const { left } = chart.cursor;
          updateReadout(left < 0 ? null : chart.posToVal(left, "x"));
        },
      ],
      setSelect: [
        (chart) => {
          const { left, width } = chart.select;
          chart.setSelect({ width: 0, height: 0 }, false);
          if (width) setVisibleRange(chart.posToVal(left, "x"), chart.posToVal(left + width, "x"));
        },
      ],
    },
  };
  const chart = new uPlot(
    options,
    getVisibleData(figure.clientWidth - VALUE_AXIS_WIDTH_PX),
    figure,
  );
  addGestureHandlers(chart.over);
  charts.push({ chart, figure, getVisibleData });
  return caption;
}

/** Adds a timeline with a lane per event type. Events have a minimum width, so all are visible. */
function addEventChart(eyeIndex) {
  const lanes = Object.entries(eventsByEye[eyeIndex]).filter(
    ([type, intervals]) => intervals.length || type === "blink",
  );
  const readout = createElement("span");
  const title = eyeTables.length > 1 ? `Events, ${layout.names[eyeIndex]}` : "Events";
  const caption = addChart(title, lanes.length * LANE_HEIGHT_PX + TIME_AXIS_HEIGHT_PX + 6, {
    series: [{ auto: false }],
    getVisibleData: () => [visibleRange, [null, null]],
    yRange: () => [0, lanes.length],
    yAxis: {
      grid: { show: false },
      splits: () => lanes.map((_, laneIndex) => lanes.length - laneIndex - 0.5),
      values: () => lanes.map(([type]) => type),
    },
    drawBackground(chart) {
      const laneHeightPx = chart.bbox.height / lanes.length;
      lanes.forEach(([type, intervals], laneIndex) => {
        const top = chart.bbox.top + (laneIndex + 0.1) * laneHeightPx;
        chart.ctx.fillStyle = EVENT_COLOURS[type];
        fillIntervals(chart, intervals, top, 0.8 * laneHeightPx, type === "blink" ? 1 : 2);
      });
    },
    updateReadout(timeS) {
      const { time, frame } = eyeTables[eyeIndex];
      const row = findNearestRow(time, timeS);
      readout.textContent =
        timeS === null || row < 0 ? "" : `${formatTime(time[row], 3)}, frame ${frame[row]}`;
    },
  });
  caption.append(readout);
}

function addLineChart({ title, lines, min_span: minSpan, limits }) {
  const tables = lines.map((line) => selectLineRows(line, eyeTables));
  if (!tables.some(({ values }) => values.some(Number.isFinite))) {
    const textContent = `${title}: no frame has a value.`;
    return getElement("traces").append(createElement("p", { className: "note", textContent }));
  }
  const eyeIndexes = [...new Set(lines.flatMap((line) => line.eyes))];
  const colours = lines.map(
    ({ label }) => LINE_COLOURS[lineLabels.indexOf(label) % LINE_COLOURS.length],
  );
  const readouts = lines.map(({ label }, index) =>
    createElement("span", { textContent: label, style: `color: ${colours[index]}` }),
  );
  let pointsByLine;
  const caption = addChart(title, PLOT_HEIGHT_PX, {
    series: colours.map((stroke) => ({
      stroke,
      width: 1.2,
      points: { size: 3, fill: stroke, space: 5, filter: findIsolatedPoints },
    })),
    getVisibleData(widthPx) {
      pointsByLine = tables.map((table) => downsampleRows(table, visibleRange, widthPx));
      const dataByLine = pointsByLine.map((points) => [
        points.map(({ timeS }) => timeS),
        points.map(({ mean }) => mean),
      ]);
      const nullModes = dataByLine.map(() => [null, NULL_EXPAND]);
      return uPlot.join(dataByLine, nullModes);
    },
    yRange() {
      const validPoints = pointsByLine.flat().filter(({ mean }) => mean !== null);
      if (limits || !validPoints.length) return limits ?? [0, 1];
      const min = Math.min(...validPoints.map((point) => point.min));
      const max = Math.max(...validPoints.map((point) => point.max));
      const centre = (min + max) / 2;
      const halfSpan = 0.55 * (Math.max(max - min, minSpan) || 1);
      return [min < 0 ? centre - halfSpan : Math.max(centre - halfSpan, 0), centre + halfSpan];
    },
    drawBackground(chart) {
      chart.ctx.globalAlpha = 0.22 / eyeIndexes.length;
      const events = eyeIndexes.flatMap((eyeIndex) => Object.entries(eventsByEye[eyeIndex]));
      for (const [type, intervals] of events) {
        chart.ctx.fillStyle = EVENT_COLOURS[type];
        fillIntervals(chart, intervals, chart.bbox.top, chart.bbox.height, 0);
      }
      chart.ctx.globalAlpha = 0.3 / lines.length;
      pointsByLine.forEach((points, index) => fillEnvelope(chart, points, colours[index]));
    },
    updateReadout(timeS) {
      tables.forEach(({ time, values, gap }, index) => {
        const nextRow = findLowerBound(time, timeS);
        const isInGap = timeS > time[nextRow] - gap[nextRow];
        const value = isInGap ? NaN : values[findNearestRow(time, timeS)];
        const text = Number.isFinite(value) ? value.toFixed(Math.abs(value) < 1 ? 3 : 2) : "none";
        readouts[index].textContent = `${lines[index].label} ${timeS === null ? "" : text}`.trim();
      });
    },
  });
  caption.append(...readouts);
}

/** Redraws all charts for the requested range, clamped to the recording. */
function setVisibleRange(requestedStartS, requestedEndS) {
  const durationS = clamp(requestedEndS - requestedStartS, MIN_VISIBLE_DURATION_S, totalDurationS);
  const startS = clamp(
    (requestedStartS + requestedEndS - durationS) / 2,
    0,
    totalDurationS - durationS,
  );
  visibleRange = [startS, startS + durationS];
  const labels = visibleRange.map((timeS) => formatTime(timeS, durationS < 10 ? 2 : 0));
  getElement("view").value = `${labels.join(" to ")} (min:s)`;
  for (const { chart, figure, getVisibleData } of charts) {
    if (chart.width !== figure.clientWidth) {
      chart.setSize({ width: figure.clientWidth, height: chart.height });
    }
    chart.setData(getVisibleData(figure.clientWidth - VALUE_AXIS_WIDTH_PX));
  }
}

/**
 * Scales the visible duration by `scale`, and moves the time at `oldAnchor` to `newAnchor`.
 * Both anchors are fractions of the chart's width.
 */
function transformVisibleRange(scale, oldAnchor = 0.5, newAnchor = oldAnchor) {
  const oldDurationS = visibleRange[1] - visibleRange[0];
  const newDurationS = Math.max(oldDurationS * scale, MIN_VISIBLE_DURATION_S);
  const startS = visibleRange[0] + oldAnchor * oldDurationS - newAnchor * newDurationS;
  setVisibleRange(startS, startS + newDurationS);
}

/** One finger pans and two fingers zoom. A touchpad's pinch arrives as a wheel event with Ctrl. */
function addGestureHandlers(element) {
  const touchPositions = new Map(); // by pointerId, as fractions of the width
  const getRelativeX = ({ clientX }) =>
    (clientX - element.getBoundingClientRect().left) / element.clientWidth;
  const measurePinch = () => {
    const left = Math.min(...touchPositions.values());
    const right = Math.max(...touchPositions.values());
    return { centre: (left + right) / 2, width: Math.max(right - left, 0.05) };
  };
  element.onpointerdown = (event) => {
    if (event.pointerType === "touch") touchPositions.set(event.pointerId, getRelativeX(event));
  };
  element.onpointerup = element.onpointercancel = (event) => {
    touchPositions.delete(event.pointerId);
  };
  element.onpointermove = (event) => {
    if (!touchPositions.has(event.pointerId)) return;
    const oldPinch = measurePinch();
    touchPositions.set(event.pointerId, getRelativeX(event));
    const newPinch = measurePinch();
    transformVisibleRange(oldPinch.width / newPinch.width, oldPinch.centre, newPinch.centre);
  };
  element.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    transformVisibleRange(Math.exp(event.deltaY / 200), getRelativeX(event));
  };
}

function renderClosureTable() {
  const { eye, start, duration, long, unfinished } = closures;
  const tableBody = getElement("closures").querySelector("tbody");
  for (const index of [...start.keys()].sort((first, second) => start[first] - start[second])) {
    const link = createElement("a", { href: "#traces", textContent: formatTime(start[index], 3) });
    Object.assign(link.dataset, { at: start[index], length: duration[index] });
    const cells = [
      link,
      `${unfinished[index] ? "at least " : ""}${duration[index].toFixed(3)}`,
      `${long[index] ? "long closure" : "blink"}${unfinished[index] ? ", unfinished" : ""}`,
    ];
    if (eyeTables.length > 1) cells.push(layout.names[eye[index]]);
    const row = tableBody.appendChild(createElement("tr"));
    for (const content of cells) row.insertCell().append(content);
  }
  if (!start.length) getElement("closures").textContent = "None.";
}

renderClosureTable();
eyeTables.forEach((_, eyeIndex) => addEventChart(eyeIndex));
layout.plots.forEach(addLineChart);
getElement("in").onclick = () => transformVisibleRange(1 / 3);
getElement("out").onclick = () => transformVisibleRange(3);
getElement("earlier").onclick = () => transformVisibleRange(1, 0, 0.8);
getElement("later").onclick = () => transformVisibleRange(1, 0.8, 0);
getElement("all").onclick = () => setVisibleRange(0, totalDurationS);
// A link with `data-at`, and optionally `data-length`, zooms to that event.
document.onclick = ({ target }) => {
  const { at: startS, length: durationS = 0 } = target.dataset;
  if (!startS) return;
  const endS = Number(startS) + Number(durationS);
  setVisibleRange(Number(startS) - EVENT_MARGIN_S, endS + EVENT_MARGIN_S);
};
window.onresize = () => setVisibleRange(...visibleRange);
setVisibleRange(...visibleRange);
