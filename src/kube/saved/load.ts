import { InputError } from '../../base/errors.ts';
import { count } from '../../base/text.ts';
import { Collector, type SavedCluster, type SavedFormat } from './collector.ts';
import type { SavedDocument } from './document.ts';
import { findFiles, readText, type SavedFile } from './files.ts';
import { jsonDocuments } from './json.ts';
import { lineAt, Malformed } from './limits.ts';
import { yamlDocuments } from './yaml.ts';

/** A must-gather tree has thousands of files of other kinds. */
const MOST_NOTES_FOR_A_REASON = 5;

/** Reads a folder of `kubectl` and `etcdctl` output, or a dump. Throws an InputError that names the file. */
export function loadSaved(dir: string, format: SavedFormat, note: (line: string) => void): SavedCluster {
  const skipped = new Map<string, string[]>();
  const skip = (path: string, why: string): void => void (skipped.get(why)?.push(path) ?? skipped.set(why, [path]));
  const top = new Collector(format);
  const workloads = new Map<string, Collector>();
  let used = false;
  // Oldest first: of two copies that nothing else tells apart, the one read later wins.
  for (const file of findFiles(dir, skip).sort((a, b) => a.modifiedAt - b.modifiedAt)) {
    const [first, namespace, name] = file.folders;
    const workload = first === 'workloads' && name !== undefined ? `${namespace}/${name}` : undefined;
    const collector = workload === undefined ? top : (workloads.get(workload) ?? new Collector(format));
    const found = readFile(file, collector);
    if (found === 'used' && workload !== undefined) workloads.set(workload, collector);
    if (found === 'used') used = true;
    else skip(file.path, found);
  }
  if (!used)
    throw new InputError(`${dir} holds no Kubernetes objects or etcdctl output in a .yaml, .yml or .json file`);
  for (const [why, paths] of skipped) {
    for (const path of paths.sort().slice(0, MOST_NOTES_FOR_A_REASON)) note(`skipped ${path}: ${why}`);
    const more = paths.length - MOST_NOTES_FOR_A_REASON;
    if (more > 0) note(`skipped ${count(more, 'more file')}: ${why}`);
  }
  const cluster = top.finish();
  for (const [key, collector] of workloads) cluster.workloads.set(key, collector.finish());
  return cluster;
}

function readFile(file: SavedFile, collector: Collector): 'used' | 'empty' | 'nothing that the rules read' {
  const text = readText(file);
  if (!/\S/.test(text)) return 'empty';
  const collect = (documents: Iterable<SavedDocument>): boolean => {
    let any = false;
    for (const document of documents) any = collector.add(document) || any;
    return any;
  };
  const [asJson, asYaml] = [() => collect(jsonDocuments(text)), () => collect(yamlDocuments(text))];
  try {
    // The content picks the parser. The name only says whose complaint to pass on when neither can read it.
    const namedJson = /\.json$/i.test(file.path);
    const looksJson = /^\s*[[{]/.test(text);
    if (text.includes('\0')) throw new Malformed('not a text file', lineAt(text, text.indexOf('\0')));
    const used = namedJson
      ? looksJson
        ? asJson()
        : attempt(asYaml) || asJson()
      : looksJson
        ? (attempt(asJson) ?? asYaml())
        : asYaml();
    return used ? 'used' : 'nothing that the rules read';
  } catch (error) {
    if (error instanceof Malformed) throw new InputError(`${file.path}:${error.line}: ${error.message}`);
    throw error instanceof InputError ? new InputError(`${file.path}: ${error.message}`) : error;
  }
}

function attempt(read: () => boolean): boolean | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof Malformed) return undefined;
    throw error;
  }
}
