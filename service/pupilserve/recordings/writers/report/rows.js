// Converts an eye's table to the events and the points that are plotted.

// Values of the `mark` column. They must match plots.py.
const STATUS_CODES = { lost: 2, rejected: 3, dropped: 4 };
const EVENT_TYPES = ["blink", "long", "lost", "rejected", "dropped", "gap", "restart"];

/** Binary search for the first index whose time is at least `timeS`. */
function findLowerBound(timesS, timeS) {
  let [low, high] = [0, timesS.length];
  while (low < high) {
    const midpoint = (low + high) >> 1;
    if (timesS[midpoint] < timeS) low = midpoint + 1;
    else high = midpoint;
  }
  return low;
}

function findNearestRow(timesS, timeS) {
  const row = Math.min(findLowerBound(timesS, timeS), timesS.length - 1);
  return timeS - timesS[row - 1] < timesS[row] - timeS ? row - 1 : row;
}

/** Returns one eye's events: a list of [startS, endS] intervals for each of `EVENT_TYPES`. */
function extractEvents(table, eyeIndex, closures, durationS) {
  const { time, mark: statusCode, gap, stretch: segmentIndex, restarted } = table;
  const events = Object.fromEntries(EVENT_TYPES.map((type) => [type, []]));
  const intervalsByStatusCode = Object.fromEntries(
    Object.entries(STATUS_CODES).map(([type, code]) => [code, events[type]]),
  );
  closures.start.forEach((startS, index) => {
    if (closures.eye[index] !== eyeIndex) return;
    const type = closures.long[index] ? "long" : "blink";
    events[type].push([startS, startS + closures.duration[index]]);
  });
  time.forEach((timeS, row) => {
    if (gap[row]) events.gap.push([timeS - gap[row], timeS]);
    if (restarted[row] || segmentIndex[row] > segmentIndex[row - 1]) {
      events.restart.push([timeS, timeS]);
    }
    const intervals = intervalsByStatusCode[statusCode[row]];
    if (!intervals) return;
    const endS = row + 1 < time.length ? time[row + 1] - gap[row + 1] : time[0] + durationS;
    if (intervals.at(-1)?.[1] === timeS) intervals.at(-1)[1] = endS;
    else intervals.push([timeS, endS]);
  });
  return events;
}

/** Returns a line's `time`, `values` and `gap` columns. Two eyes' rows are merged by time. */
function selectLineRows({ eyes: eyeIndexes, column }, eyeTables) {
  const tables = eyeIndexes.map((index) => ({
    ...eyeTables[index],
    values: eyeTables[index][column],
  }));
  if (tables.length === 1) return tables[0];
  const [first, second] = tables;
  const rowCount = first.time.length + second.time.length;
  const merged = Object.fromEntries(
    ["time", "values", "gap"].map((name) => [name, new Float64Array(rowCount)]),
  );
  for (let row = 0, firstRow = 0, secondRow = 0; row < rowCount; row++) {
    const isFirstNext =
      secondRow === second.time.length || first.time[firstRow] <= second.time[secondRow];
    const [table, sourceRow] = isFirstNext ? [first, firstRow++] : [second, secondRow++];
    for (const name in merged) merged[name][row] = table[name][sourceRow];
    // One camera's gap is not a gap in the merged rows if the other camera has frames in it.
    if (merged.time[row] - merged.time[row - 1] < merged.gap[row]) merged.gap[row] = 0;
  }
  return merged;
}

/**
 * Downsamples the rows in `timeRange` to one point per pixel, with the `mean`, `min` and `max` of
 * its values. When zoomed in, each frame is a point. A `mean` of null breaks the line.
 */
function downsampleRows({ time, values, gap }, timeRange, widthPx) {
  const [startS, endS] = timeRange;
  const binWidthS = (endS - startS) / Math.max(widthPx, 1); // a hidden page has no width
  const endRow = Math.min(findLowerBound(time, endS) + 1, time.length);
  const points = [];
  for (let row = Math.max(findLowerBound(time, startS) - 1, 0); row < endRow;) {
    const binStartS = time[row];
    if (gap[row] > binWidthS) points.push({ timeS: binStartS - gap[row] / 2, mean: null });
    let [min, max, sum, valueCount] = [Infinity, -Infinity, 0, 0];
    for (; row < endRow && time[row] < binStartS + binWidthS; row++) {
      const value = values[row];
      if (Number.isNaN(value)) continue;
      min = Math.min(min, value);
      max = Math.max(max, value);
      sum += value;
      valueCount += 1;
    }
    const timeS = (binStartS + time[row - 1]) / 2;
    points.push(valueCount ? { timeS, mean: sum / valueCount, min, max } : { timeS, mean: null });
  }
  return points;
}
