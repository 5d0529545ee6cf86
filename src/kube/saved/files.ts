import { readdirSync, readFileSync, realpathSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import { decodeText } from '../../base/encoding.ts';
import { causeOf, codeOf, InputError } from '../../base/errors.ts';
import { MOST_FILE_BYTES, MOST_FOLDER_DEPTH } from './limits.ts';

export interface SavedFile {
  path: string;
  /** The folders between the top one and the file. */
  folders: string[];
  modifiedAt: number;
}

const EXTENSION = /\.(ya?ml|json)$/i;

/** Every YAML and JSON file under `top`, in a fixed order. Links are followed, each folder once. */
export function findFiles(top: string, skip: (path: string, why: string) => void): SavedFile[] {
  const files: SavedFile[] = [];
  const visited = new Set<string>();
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
      else if (!EXTENSION.test(name)) skip(path, 'not .yaml, .yml or .json');
      else if (stats.size > MOST_FILE_BYTES) throw tooLarge(path, stats.size);
      else files.push({ path, folders, modifiedAt: stats.mtimeMs });
    }
  };
  const stats = statOf(top);
  if (!stats) throw new InputError(`cannot read the saved cluster ${top}: no such folder`);
  if (!stats.isDirectory())
    throw new InputError(`${top} is not a folder. --from takes the folder that holds the files`);
  visit([]);
  return files;
}

export function readText({ path }: SavedFile): string {
  return decodeText(reading(path, () => readFileSync(path)));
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
