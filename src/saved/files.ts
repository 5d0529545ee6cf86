import { closeSync, openSync, readdirSync, readFileSync, readSync, realpathSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import { decodeText } from '../base/encoding.ts';
import { causeOf, codeOf, InputError } from '../base/errors.ts';
import { isOfReadKind } from './content.ts';
import { MOST_FILE_BYTES, MOST_FOLDER_DEPTH } from './limits.ts';

export interface SavedFile {
  path: string;
  /** The folders between the top one and the file. */
  folders: string[];
  modifiedAt: number;
  bytes: number;
}

/** Enough of a file's start to tell what it is. */
const HEAD_BYTES = 64 * 1024;

/** Every file under `top`, or `top` itself if it is one, in a fixed order. Links are followed, each folder once. */
export function findFiles(top: string, skip: (path: string, why: string) => void): SavedFile[] {
  const files: SavedFile[] = [];
  const visited = new Set<string>();
  const found = (path: string, folders: string[], { size, mtimeMs }: Stats): void => {
    if (size <= MOST_FILE_BYTES) files.push({ path, folders, modifiedAt: mtimeMs, bytes: size });
    else if (isOfReadKind(headOf(path))) throw tooLarge(path, size);
    else skip(path, `over the size limit of ${MOST_FILE_BYTES / 2 ** 20} MiB, and of no kind that the rules read`);
  };
  const visit = (folders: string[]): void => {
    const folder = join(top, ...folders);
    if (folders.length > MOST_FOLDER_DEPTH) {
      throw new InputError(`${folder}: nested deeper than the limit of ${MOST_FOLDER_DEPTH} folders`);
    }
    const real = reading(folder, () => realpathSync(folder));
    if (visited.has(real)) return;
    visited.add(real);
    for (const name of reading(folder, () => readdirSync(folder)).sort()) {
      const path = join(folder, name);
      // Git's own files, and the resource forks that macOS adds to archives.
      if (name === '.git' || name === '__MACOSX' || name.startsWith('._')) continue;
      const stats = statOf(path);
      if (stats?.isDirectory()) visit([...folders, name]);
      else if (!stats?.isFile()) skip(path, 'not a regular file');
      else found(path, folders, stats);
    }
  };
  const stats = statOf(top);
  if (!stats) throw new InputError(`cannot read the saved cluster ${top}: no such file or folder`);
  if (stats.isDirectory()) visit([]);
  else found(top, [], stats);
  return files;
}

/** Undefined if it is no text. A bundle may hold snapshots and archives, which are not read whole. */
export function readText({ path, bytes }: SavedFile): string | undefined {
  const isBinary = (text: string): boolean => text.includes('\0') && !isOfReadKind(text);
  if (bytes > HEAD_BYTES && isBinary(headOf(path))) return undefined;
  const text = decodeText(reading(path, () => readFileSync(path)));
  return isBinary(text.slice(0, HEAD_BYTES)) ? undefined : text;
}

function headOf(path: string): string {
  return reading(path, () => {
    const [head, descriptor] = [Buffer.alloc(HEAD_BYTES), openSync(path, 'r')];
    try {
      return decodeText(head.subarray(0, readSync(descriptor, head)));
    } finally {
      closeSync(descriptor);
    }
  });
}

/** Undefined for a link that leads nowhere. */
function statOf(path: string): Stats | undefined {
  return reading(path, () => {
    try {
      return statSync(path);
    } catch (error) {
      if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ELOOP') return undefined;
      throw error;
    }
  });
}

function reading<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw new InputError(`cannot read ${path}: ${causeOf(error).replace(/, \w+ '.*$/, '')}`);
  }
}

function tooLarge(path: string, bytes: number): InputError {
  const mebibytes = (size: number): number => Math.ceil(size / 2 ** 20);
  return new InputError(
    `${path}: ${mebibytes(bytes)} MiB is over the size limit of ${mebibytes(MOST_FILE_BYTES)} MiB a file. Save one namespace to a file`,
  );
}
