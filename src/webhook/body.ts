import type { IncomingMessage } from 'node:http';
import { MAX_REVIEW_BYTES } from './json.ts';

/** A request that is answered with an HTTP error instead of a review. */
export class Rejection extends Error {
  constructor(
    readonly status: number,
    /** The metric's label. */
    readonly reason: string,
    message: string,
  ) {
    super(message);
  }
}

const MAX_BUFFERED_BYTES = 4 * MAX_REVIEW_BYTES;
/** A body up to this size is always read, so that large ones cannot crowd out ordinary reviews. */
const ORDINARY_BYTES = 64 * 1024;

/** Reads bodies, within a limit on each and on all that are being read at once. */
export class BodyReader {
  #buffered = 0;

  read(request: IncomingMessage): Promise<Buffer> {
    return new Promise((resolve, reject) => {
      if (Number(request.headers['content-length']) > MAX_REVIEW_BYTES) return reject(tooLarge());
      let chunks: Buffer[] | undefined = [];
      let size = 0;
      const finish = (rejection?: Rejection): void => {
        if (!chunks) return;
        this.#buffered -= size;
        if (rejection) reject(rejection);
        else resolve(Buffer.concat(chunks));
        chunks = undefined;
      };
      request.on('data', (chunk: Buffer) => {
        if (!chunks) return;
        chunks.push(chunk);
        size += chunk.length;
        this.#buffered += chunk.length;
        if (size > MAX_REVIEW_BYTES) finish(tooLarge());
        else if (size > ORDINARY_BYTES && this.#buffered > MAX_BUFFERED_BYTES) {
          finish(new Rejection(429, 'busy', 'too many large reviews at once'));
        }
      });
      request.on('end', finish);
      request.on('error', () => finish(new Rejection(400, 'truncated', 'the review ends early')));
    });
  }
}

function tooLarge(): Rejection {
  return new Rejection(413, 'oversized', 'the review is larger than 7 MiB');
}
