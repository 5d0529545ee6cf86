import { decodeText } from '../base/encoding.ts';
import { InputError } from '../base/errors.ts';
import { count } from '../base/text.ts';
import { unpacked } from './archives.ts';
import { Collector, type SavedCluster, type SavedFormat } from './collector.ts';
import { isBinary } from './content.ts';
import { findFiles, readWhole, type SavedFile, type Skip } from './files.ts';
import { HEAD_BYTES, Malformed } from './limits.ts';
import { DOUBTS, readContent, reasonToSkip } from './read-file.ts';

/** A must-gather tree has thousands of files of other kinds. */
const MOST_NOTES_FOR_A_REASON = 5;

/** Reads a file, folder or archive of `kubectl` and `etcdctl` output, or a dump. Throws an InputError that names the file. */
export async function loadSaved(dir: string, format: SavedFormat, note: (line: string) => void): Promise<SavedCluster> {
  const skipped = new Map<string, string[]>();
  const skip: Skip = (path, why) => {
    const paths = skipped.get(why) ?? [];
    paths.push(path);
    skipped.set(why, paths);
  };
  const top = new Collector(format);
  const workloads = new Map<string, Collector>();
  let used = false;
  for await (const file of filesIn(dir, skip)) {
    const { workload } = file;
    const collector = workload === undefined ? top : (workloads.get(workload) ?? new Collector(format));
    const outcomes = await readFile(file, collector);
    for (const doubt of DOUBTS) {
      if (outcomes.has(doubt.cause)) collector.gaps.push({ what: file.path, ...doubt });
    }
    if (outcomes.has('used') && workload !== undefined) workloads.set(workload, collector);
    used ||= outcomes.has('used');
    const [why = 'used'] = outcomes;
    if (why !== 'used') skip(outcomes.has('used') ? `part of ${file.path}` : file.path, why);
  }
  if (!used) {
    const [[why, [path] = []] = []] = skipped;
    throw new InputError(`${dir} holds no Kubernetes objects or etcdctl output${path ? ` (${path}: ${why})` : ''}`);
  }
  for (const [why, paths] of skipped) {
    for (const path of paths.sort().slice(0, MOST_NOTES_FOR_A_REASON)) note(`skipped ${path}: ${why}`);
    const more = paths.length - MOST_NOTES_FOR_A_REASON;
    if (more > 0) note(`skipped ${count(more, 'more file')}: ${why}`);
  }
  const cluster = top.finish();
  for (const [key, collector] of workloads) cluster.workloads.set(key, collector.finish());
  return cluster;
}

async function* filesIn(dir: string, skip: Skip): AsyncGenerator<SavedFile> {
  for await (const file of findFiles(dir, skip)) yield* unpacked(file, skip);
}

async function readFile(file: SavedFile, collector: Collector): Promise<ReadonlySet<string>> {
  const head = await file.bytes.start(HEAD_BYTES);
  const start = decodeText(head);
  if (isBinary(start)) return new Set(['not text, nor a tar, gzip or zip archive']);
  const isLong = head.length === HEAD_BYTES;
  const reason = isLong ? reasonToSkip(start) : undefined;
  if (reason) return new Set([reason]);
  const text = isLong ? await readText(file) : start;
  if (!/\S/.test(text)) return new Set(['empty']);
  try {
    return readContent(text, file.modifiedAt, collector);
  } catch (error) {
    if (error instanceof Malformed) throw new InputError(`${file.path}:${error.line}: ${error.message}`);
    throw error instanceof InputError ? new InputError(`${file.path}: ${error.message}`) : error;
  }
}

/** A function of its own, so that the bytes can be freed while the text is parsed. */
async function readText(file: SavedFile): Promise<string> {
  return decodeText(await readWhole(file));
}
