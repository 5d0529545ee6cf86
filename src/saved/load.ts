import { InputError } from '../base/errors.ts';
import { count } from '../base/text.ts';
import { Collector, type SavedCluster, type SavedFormat } from './collector.ts';
import { findFiles, readText, type SavedFile } from './files.ts';
import { Malformed } from './limits.ts';
import { readContent, UNCLEAR } from './read-file.ts';

/** A must-gather tree has thousands of files of other kinds. */
const MOST_NOTES_FOR_A_REASON = 5;

/** Reads a file or folder of `kubectl` and `etcdctl` output, or a dump. Throws an InputError that names the file. */
export function loadSaved(dir: string, format: SavedFormat, note: (line: string) => void): SavedCluster {
  const skipped = new Map<string, string[]>();
  const skip = (path: string, why: string): void => {
    const paths = skipped.get(why) ?? [];
    paths.push(path);
    skipped.set(why, paths);
  };
  const top = new Collector(format);
  const workloads = new Map<string, Collector>();
  let used = false;
  // Oldest first: of two copies that nothing else tells apart, the one read later wins.
  for (const file of findFiles(dir, skip).sort((a, b) => a.modifiedAt - b.modifiedAt)) {
    const [first, namespace, name] = file.folders;
    const workload = first === 'workloads' && name !== undefined ? `${namespace}/${name}` : undefined;
    const collector = workload === undefined ? top : (workloads.get(workload) ?? new Collector(format));
    const outcomes = readFile(file, collector);
    if (outcomes.has(UNCLEAR)) {
      const remedy = 'Save what etcdctl itself prints, best with -w json.';
      collector.gaps.push({ what: file.path, cause: UNCLEAR, remedy });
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

function readFile(file: SavedFile, collector: Collector): ReadonlySet<string> {
  try {
    const text = readText(file);
    if (text === undefined) return new Set(['not a text file. If it is an archive, unpack it']);
    return /\S/.test(text) ? readContent(text, collector) : new Set(['empty']);
  } catch (error) {
    if (error instanceof Malformed) throw new InputError(`${file.path}:${error.line}: ${error.message}`);
    const unnamed = error instanceof InputError && !error.message.includes(file.path);
    throw unnamed ? new InputError(`${file.path}: ${error.message}`) : error;
  }
}
