import { causeOf, InputError } from '../base/errors.ts';

type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

/** A file's content, read no further than someone asks. Most of a bundle is logs, whose start is enough to know them. */
export class Bytes {
  readonly #source: AsyncGenerator<Buffer>;
  #kept: Buffer[] = [];
  #keptLength = 0;

  constructor(path: string, chunks: Chunks) {
    this.#source = naming(path, chunks);
  }

  /** What `start` has read so far. */
  get seen(): Buffer {
    return Buffer.concat(this.#kept);
  }

  /** The first `length` bytes, or fewer if there are no more. They can be read again. */
  async start(length: number): Promise<Buffer> {
    while (this.#keptLength < length) {
      const next = await this.#source.next();
      if (next.done) break;
      this.#kept.push(next.value);
      this.#keptLength += next.value.length;
    }
    return Buffer.concat(this.#kept, Math.min(length, this.#keptLength));
  }

  /** From the first byte, and only once. A reader that stops early leaves the source open for whoever owns it. */
  async *chunks(): AsyncGenerator<Buffer> {
    yield* this.#kept.splice(0);
    for (let next = await this.#source.next(); !next.done; next = await this.#source.next()) yield next.value;
  }

  /** Undefined if there are more than `most`. Memory that is reserved costs nothing until it is written. */
  async whole(most: number): Promise<Buffer | undefined> {
    const whole = Buffer.allocUnsafe(most);
    let length = 0;
    for await (const chunk of this.chunks()) {
      if (length + chunk.length > most) return undefined;
      length += chunk.copy(whole, length);
    }
    return whole.subarray(0, length);
  }

  /** Passes over the rest, as the next entry of a tar archive requires. */
  async drain(): Promise<void> {
    let next = await this.#source.next();
    while (!next.done) next = await this.#source.next();
  }

  async close(): Promise<void> {
    await this.#source.return(undefined);
  }
}

export function cannotRead(path: string, error: unknown): InputError {
  if (error instanceof InputError) return error;
  // A system error ends with its call and the path.
  return new InputError(`cannot read ${path}: ${causeOf(error).replace(/, \w+ '.*$/, '')}`, { cause: error });
}

async function* naming(path: string, chunks: Chunks): AsyncGenerator<Buffer> {
  try {
    yield* chunks;
  } catch (error) {
    throw cannotRead(path, error);
  }
}
