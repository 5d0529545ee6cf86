/** Just under the longest string that Node can hold. */
export const MOST_FILE_BYTES = 500 * 1024 * 1024;

/** Of a pipe or a gzip stream, which shows that it is too long only once that much is in memory. */
export const MOST_UNSIZED_BYTES = 128 * 1024 * 1024;

/** Enough of a file's start to tell what it is. A longer file is read on only if the rules may need it. */
export const HEAD_BYTES = 256 * 1024;

/** Any archive may unpack to this much, and a larger one to `MOST_EXPANSION` times its size, up to the most. */
export const ANY_ARCHIVE_BYTES = 2 * 2 ** 30;
export const MOST_EXPANSION = 100;
export const MOST_ARCHIVE_BYTES = 32 * 2 ** 30;

/** Folders and links count too. */
export const MOST_ARCHIVE_ENTRIES = 100_000;

/** Between two entries of a tar archive there are only headers and padding. */
export const MOST_TAR_GAP_BYTES = 32 * 1024 * 1024;

/** A .tar.gz is two layers. A zip of one that holds a host's .tar.gz with gzipped logs is six. */
export const MOST_ARCHIVE_DEPTH = 6;

/** Of values inside a file. The deepest CustomResourceDefinitions reach about 60. */
export const MOST_NESTING = 200;

export const MOST_FOLDER_DEPTH = 32;

/** A file that does not parse. The reason never quotes the file, which may hold Secrets. */
export class Malformed extends Error {
  constructor(
    reason: string,
    readonly line: number,
  ) {
    super(reason);
  }
}

export const TOO_DEEP = `nested deeper than the limit of ${MOST_NESTING} levels`;

/** From 1. */
export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf('\n'); at >= 0 && at < offset; at = text.indexOf('\n', at + 1)) line++;
  return line;
}
