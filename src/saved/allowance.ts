import { InputError } from '../base/errors.ts';
import { ANY_ARCHIVE_BYTES, MOST_ARCHIVE_BYTES, MOST_ARCHIVE_ENTRIES, MOST_EXPANSION } from './limits.ts';

/** How much one archive may still unpack, together with the archives inside it. */
export class Allowance {
  readonly #mostBytes: number;
  #entries = 0;
  #declared = 0;
  #inflated = 0;

  constructor(
    private readonly path: string,
    size = 0,
  ) {
    this.#mostBytes = Math.min(MOST_ARCHIVE_BYTES, Math.max(ANY_ARCHIVE_BYTES, MOST_EXPANSION * size));
  }

  countEntries(entries: number): void {
    this.#entries += entries;
    if (this.#entries > MOST_ARCHIVE_ENTRIES) throw this.#refusal(`${MOST_ARCHIVE_ENTRIES} entries`);
  }

  /** An entry's header gives its size, so most bombs are refused before they are unpacked. */
  countDeclared(bytes: number): void {
    this.#declared += bytes;
    this.#checkSize(this.#declared);
  }

  /** gzip gives no size beforehand. */
  countInflated(bytes: number): void {
    this.#inflated += bytes;
    this.#checkSize(this.#inflated);
  }

  #checkSize(bytes: number): void {
    if (bytes <= this.#mostBytes) return;
    throw this.#refusal(`${Number((this.#mostBytes / 2 ** 30).toFixed(1))} GiB unpacked for an archive of its size`);
  }

  #refusal(limit: string): InputError {
    return new InputError(`${this.path}: over the limit of ${limit}. If you trust it, unpack it and give the folder`);
  }
}
