import { InputError } from '../base/errors.ts';

/** A review can carry two objects of 3 MiB each. */
export const MAX_REVIEW_BYTES = 7 * 1024 * 1024;

const MAX_DEPTH = 200;
const MAX_VALUES = 250_000;

/** JSON.parse cannot be interrupted, so a body that would keep it busy for long is refused first. */
export function parseJson(body: Buffer): unknown {
  checkLimits(body);
  try {
    return JSON.parse(body.toString());
  } catch (error) {
    // V8's own message quotes the body, which may hold a Secret.
    const at = /position (\d+)/.exec(String(error))?.[1];
    const truncated = /Unexpected end|Unterminated/.test(String(error)) || Number(at) >= body.length;
    throw new InputError(
      `the review is not JSON: ${truncated ? 'it ends early' : `syntax error${at ? ` at position ${at}` : ''}`}`,
    );
  }
}

function checkLimits(body: Buffer): void {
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
