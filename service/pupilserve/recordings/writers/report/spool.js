// Decodes the numeric tables that the report writer embeds in the page.

const FLOAT64_BYTES = 8;

function decompressChunk(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

/**
 * Returns the table in `element` as a Float64Array per column name. Each line of its text is a
 * chunk of rows: base64 of zlib of little-endian float64s, ordered by column, then byte, then row.
 */
async function readSpool(element, columnNames) {
  const chunks = element.textContent.split("\n").filter(Boolean);
  const countRows = (buffer) => buffer.byteLength / FLOAT64_BYTES / columnNames.length;
  // All chunks but the last have the same number of rows.
  const [first, last] = chunks.length
    ? await Promise.all([chunks[0], chunks.at(-1)].map(decompressChunk))
    : [];
  const rowCount = chunks.length && (chunks.length - 1) * countRows(first) + countRows(last);
  const columns = columnNames.map(() => new Float64Array(rowCount));
  let rowOffset = 0;
  for (const chunk of chunks) {
    const bytePlanes = new Uint8Array(await decompressChunk(chunk));
    const chunkRowCount = countRows(bytePlanes);
    let readOffset = 0;
    for (const column of columns) {
      const bytes = new Uint8Array(column.buffer, FLOAT64_BYTES * rowOffset);
      for (let byte = 0; byte < FLOAT64_BYTES; byte++) {
        for (let row = 0; row < chunkRowCount; row++) {
          bytes[FLOAT64_BYTES * row + byte] = bytePlanes[readOffset++];
        }
      }
    }
    rowOffset += chunkRowCount;
  }
  return Object.fromEntries(columnNames.map((name, index) => [name, columns[index]]));
}
