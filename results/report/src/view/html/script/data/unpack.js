// Turns the page's columns into typed arrays. The other half is column.rs.

/** @param {string} text */
function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** @param {string} text */
async function inflate(text) {
  const bytes = fromBase64(text);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @param {Uint8Array} bytes */
function countIntegers(bytes) {
  let count = bytes.length;
  for (let at = 0; at < bytes.length; at++) count -= bytes[at] >> 7;
  return count;
}

/**
 * Bit operations have only 32 bits, so this multiplies.
 * @param {Uint8Array} bytes
 * @param {Float64Array} values
 */
function readAmounts(bytes, values) {
  for (let index = 0, at = 0; index < values.length; index++) {
    const first = bytes[at++];
    let size = (first & 127) >> 1;
    for (let byte = first, scale = 64; byte >= 128; scale *= 128) {
      byte = bytes[at++];
      size += (byte & 127) * scale;
    }
    values[index] = first === 1 ? Number.NaN : size * (1 - 2 * (first & 1));
  }
  return values;
}

/**
 * @param {Uint8Array} bytes
 * @param {Int32Array} values
 */
function readIndices(bytes, values) {
  for (let index = 0, at = 0; index < values.length; index++) {
    let bits = 0;
    for (let byte = 128, shift = 0; byte >= 128; shift += 7) {
      byte = bytes[at++];
      bits |= (byte & 127) << shift;
    }
    values[index] = (bits >> 1) * (1 - 2 * (bits & 1));
  }
  return values;
}

/**
 * A column may end early, and then the other rows have no value.
 * @param {Packed} packed
 */
export async function amounts(packed) {
  if (typeof packed !== "string") return Float64Array.from(packed, (value) => value ?? Number.NaN);
  const bytes = await inflate(packed);
  return readAmounts(bytes, new Float64Array(countIntegers(bytes)));
}

/** @param {Packed} packed */
export async function indices(packed) {
  if (typeof packed !== "string") return Int32Array.from(packed, Number);
  const bytes = await inflate(packed);
  return readIndices(bytes, new Int32Array(countIntegers(bytes)));
}

/**
 * @template T
 * @param {T[] | string} packed
 * @returns {Promise<T[]>}
 */
export async function list(packed) {
  return typeof packed === "string"
    ? JSON.parse(new TextDecoder().decode(await inflate(packed)))
    : packed;
}
