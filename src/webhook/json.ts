import { InputError } from '../base/errors.ts';

/** A review can carry two objects of 3 MiB each. */
export const MAX_REVIEW_BYTES = 7 * 1024 * 1024;

const MAX_DEPTH = 200;
const MAX_VALUES = 250_000;
/** Anything smaller parses in about a millisecond, whatever its shape. */
const INSPECT_FROM_BYTES = 64 * 1024;

const OF_A_POD = '"kind":{"group":"","version":"v1","kind":"Pod"}';
/** A third of a pod's JSON, which no rule reads. The list holds no other list, so only strings can hide a bracket. */
const MANAGED_FIELDS = /,"managedFields":\[[^"[\]]*(?:"[^"\\]*(?:\\.[^"\\]*)*"[^"[\]]*)*\]/;

/** JSON.parse cannot be interrupted, so a body that would keep it busy for long is refused first. */
export function parseJson(body: Buffer): unknown {
  const large = body.length >= INSPECT_FROM_BYTES;
  if (large) inspect(body);
  const text = body.toString();
  try {
    return (large ? undefined : parsePodReview(text)) ?? JSON.parse(text);
  } catch (error) {
    // V8's own message quotes the body, which may hold a Secret.
    const at = /position (\d+)/.exec(String(error))?.[1];
    const truncated = /Unexpected end|Unterminated/.test(String(error)) || Number(at) >= body.length;
    throw new InputError(
      `the review is not JSON: ${truncated ? 'it ends early' : `syntax error${at ? ` at position ${at}` : ''}`}`,
    );
  }
}

/** Undefined for any other review, and for one whose fault has to be found in the whole text. */
function parsePodReview(text: string): unknown {
  try {
    return text.includes(OF_A_POD) ? JSON.parse(text.replace(MANAGED_FIELDS, '')) : undefined;
  } catch {
    return undefined;
  }
}

function inspect(body: Buffer): void {
  let depth = 0;
  let values = 0;
  let inString = false;
  for (let index = 0; index < body.length; index++) {
    const byte = body[index];
    if (inString) {
      if (byte === 0x5c) index++;
      else if (byte === 0x22) inString = false;
    } else if (byte === 0x22) {
      inString = true;
    } else if (byte === 0x5b || byte === 0x7b) {
      if (++depth > MAX_DEPTH) throw new InputError(`the review is nested more than ${MAX_DEPTH} deep`);
    } else if (byte === 0x5d || byte === 0x7d) {
      depth--;
    } else if (byte === 0x2c && ++values > MAX_VALUES) {
      throw new InputError(`the review holds more than ${MAX_VALUES} values`);
    }
  }
}
