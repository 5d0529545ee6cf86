import { mkdir, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import * as z from 'zod';
import { causeOf, codeOf, InputError } from '../base/errors.ts';
import { compare } from '../base/text.ts';
import { KIND_NAMES, resourceOf } from '../kube/kinds.ts';
import { nameOf } from '../kube/objects/fields.ts';
import { scopeId } from '../kube/query.ts';
import type { Store } from '../kube/store.ts';
import type { Evidence } from '../kube/view.ts';
import { DUMP_FORMAT, DUMP_KIND } from './manifest.ts';

/** An earlier dump may be the only record of an outage, and two dumps mixed are a cluster that never was. */
export async function requireEmpty(dir: string): Promise<void> {
  const names = await readdir(dir).catch((error: unknown) => {
    if (codeOf(error) === 'ENOENT') return [];
    throw new InputError(`cannot write a dump to ${dir}: ${causeOf(error)}`);
  });
  if (names.length > 0) throw new InputError(`${dir} is not empty. Give a new or empty folder`);
}

/**
 * Saves a view and its workload clusters, and resolves with the number of objects. A view holds only the fields that
 * `objects/` names, so there is nothing to redact.
 */
export async function writeDump(dir: string, view: Store, now: number, evidence: z.ZodType<Evidence>): Promise<number> {
  const lists = KIND_NAMES.map((kind) => ({ kind, items: view.list(kind) })).filter(({ items }) => items.length > 0);
  const manifest = {
    kind: DUMP_KIND,
    formatVersion: DUMP_FORMAT,
    savedAt: new Date(now).toISOString(),
    scopes: [...new Map(view.scopes().map((scope) => [scopeId(scope), scope])).values()],
    counts: Object.fromEntries(lists.map(({ kind, items }) => [kind, items.length])),
    gaps: view.gaps,
    evidence: z.encode(evidence, view.evidence),
  };
  try {
    await mkdir(dir, { recursive: true });
    // First, so that its counts give away a dump that was cut short.
    await save(join(dir, 'interlock-dump.json'), JSON.stringify(manifest, undefined, 2));
    for (const { kind, items } of lists) {
      const lines = items.sort((a, b) => compare(nameOf(a), nameOf(b))).map((item) => JSON.stringify(item));
      await save(
        join(dir, `${resourceOf(kind)}.json`),
        `{"apiVersion":"v1","kind":"List","items":[\n${lines.join(',\n')}\n]}`,
      );
    }
  } catch (error) {
    throw new InputError(`cannot write a dump to ${dir}: ${causeOf(error)}`);
  }
  let objects = lists.reduce((sum, { items }) => sum + items.length, 0);
  for (const [name, workload] of view.workloads)
    objects += await writeDump(join(dir, 'workloads', name), workload, now, evidence);
  return objects;
}

function save(file: string, text: string): Promise<void> {
  return writeFile(file, `${text}\n`, { flag: 'wx' });
}
