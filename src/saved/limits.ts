/** Just under the longest string that Node can hold. */
export const MOST_FILE_BYTES = 500 * 1024 * 1024;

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
