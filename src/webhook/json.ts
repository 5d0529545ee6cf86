import { InputError } from '../base/errors.ts';

/** A review can carry two objects of 3 MiB each. */
export const MAX_REVIEW_BYTES = 7 * 1024 * 1024;

const MAX_DEPTH = 200;
const MAX_VALUES = 250_000;

const [QUOTE, BACKSLASH, COMMA, OPEN_ARRAY, CLOSE_ARRAY, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** JSON.parse cannot be interrupted, so a body that would keep it busy for long is refused first. */
export function parseJson(body: Buffer): unknown {
  checkLimits(body);
  try {
    return JSON.parse(body.toString());
  } catch (error) {
    throw new InputError(`the review is not JSON: ${describeSyntaxError(String(error), body.length)}`);
  }
}

/** V8's own message quotes the body, which may hold a Secret. */
function describeSyntaxError(message: string, length: number): string {
  const position = /position (\d+)/.exec(message)?.[1];
  if (/Unexpected end|Unterminated/.test(message) || Number(position) >= length) return 'it ends early';
  return position ? `syntax error at position ${position}` : 'syntax error';
}

function checkLimits(body: Buffer): void {
  let depth = 0;
  let values = 0;
  let inString = false;
  for (let index = 0; index < body.length; index++) {
    const byte = body[index];
    if (inString) {
      if (byte === BACKSLASH) index++;
      else if (byte === QUOTE) inString = false;
    } else if (byte === QUOTE) {
      inString = true;
    } else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) {
      if (++depth > MAX_DEPTH) throw new InputError(`the review is nested more than ${MAX_DEPTH} deep`);
    } else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) {
      depth--;
    } else if (byte === COMMA && ++values > MAX_VALUES) {
      throw new InputError(`the review holds more than ${MAX_VALUES} values`);
    }
  }
}
