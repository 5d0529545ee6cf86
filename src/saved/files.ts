import { closeSync, openSync, readdirSync, readSync, realpathSync, type Stats, statSync } from 'node:fs';
import { join } from 'node:path';
import { codeOf, InputError } from '../base/errors.ts';
import { Bytes, cannotRead } from './bytes.ts';
import { MOST_FILE_BYTES, MOST_FOLDER_DEPTH, MOST_UNSIZED_BYTES } from './limits.ts';

export interface SavedFile {
  /** Inside an archive, it begins with the archive's own path. */
  path: string;
  /** `NAMESPACE/NAME`, if it lies in a workload cluster's folder. */
  workload?: string;
  modifiedAt: number;
  /** A pipe and a gzip stream declare none. */
  size?: number;
  /** It can be opened by its path, and read at any offset. */
  onDisk: boolean;
  /** Readable only until the next file is asked for. */
  bytes: Bytes;
}

export type Skip = (path: string, why: string) => void;

const CHUNK_BYTES = 64 * 1024;

/** Every file under `top`, or `top` itself if it is one, in a fixed order. Links are followed, each folder once. */
export async function* findFiles(top: string, skip: Skip): AsyncGenerator<SavedFile> {
  const visited = new Set<string>();

  async function* visit(folders: string[]): AsyncGenerator<SavedFile> {
    const folder = join(top, ...folders);
    if (folders.length > MOST_FOLDER_DEPTH) {
      throw new InputError(`${folder}: nested deeper than the limit of ${MOST_FOLDER_DEPTH} folders`);
    }
    const real = reading(folder, () => realpathSync(folder));
    if (visited.has(real)) return;
    visited.add(real);
    for (const name of reading(folder, () => readdirSync(folder)).sort()) {
      if (isLitter(name)) continue;
      const path = join(folder, name);
      const stats = statOf(path);
      if (stats?.isDirectory()) yield* visit([...folders, name]);
      else if (stats?.isFile()) yield* open(path, stats, workloadOf(folders));
      else skip(path, 'not a regular file');
    }
  }

  const stats = statOf(top);
  if (!stats) throw new InputError(`cannot read the saved cluster ${top}: no such file or folder`);
  yield* stats.isDirectory() ? visit([]) : open(top, stats, undefined);
}

/** Git's own files, and the resource forks that macOS adds to archives. */
export function isLitter(name: string): boolean {
  return name === '.git' || name === '__MACOSX' || name.startsWith('._');
}

export function workloadOf([first, namespace, name]: readonly string[]): string | undefined {
  return first === 'workloads' && name !== undefined ? `${namespace}/${name}` : undefined;
}

/** Throws if the file is over the limit, and reads nothing if its size says so. */
export async function readWhole({ path, size, bytes }: SavedFile): Promise<Buffer> {
  const mebibytes = (length: number): string => `${Math.ceil(length / 2 ** 20)} MiB`;
  if (size !== undefined && size > MOST_FILE_BYTES) {
    throw new InputError(
      `${path}: ${mebibytes(size)} is over the size limit of ${mebibytes(MOST_FILE_BYTES)} a file. Save one namespace to a file`,
    );
  }
  const whole = await bytes.whole(size ?? MOST_UNSIZED_BYTES);
  if (whole) return whole;
  if (size !== undefined) throw new InputError(`${path} grew while it was read`);
  throw new InputError(
    `${path}: over the size limit of ${mebibytes(MOST_UNSIZED_BYTES)} for a pipe or a single gzipped file. Give it as a plain file`,
  );
}

async function* open(path: string, stats: Stats, workload: string | undefined): AsyncGenerator<SavedFile> {
  const onDisk = stats.isFile();
  const bytes = new Bytes(path, chunksOf(path));
  try {
    yield { path, workload, modifiedAt: stats.mtimeMs, size: onDisk ? stats.size : undefined, onDisk, bytes };
  } finally {
    await bytes.close();
  }
}

/** A stream would cost several turns of the event loop for each of a bundle's thousands of files. */
function* chunksOf(path: string): Generator<Buffer> {
  const descriptor = openSync(path, 'r');
  try {
    for (;;) {
      const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
      const length = readSync(descriptor, chunk);
      if (length === 0) return;
      yield chunk.subarray(0, length);
    }
  } finally {
    closeSync(descriptor);
  }
}

/** Undefined for a link that leads nowhere. */
function statOf(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch (error) {
    if (codeOf(error) === 'ENOENT' || codeOf(error) === 'ELOOP') return undefined;
    throw cannotRead(path, error);
  }
}

function reading<T>(path: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw cannotRead(path, error);
  }
}
