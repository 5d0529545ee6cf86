// The helper's own files, on the host whose /etc/kubernetes is at `root`.
import { existsSync } from 'node:fs';
import { readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type * as z from 'zod';

export function helperManifest(root: string): string {
  return join(root, 'manifests', 'kube-interlock-retired.json');
}

export function hasHelper(root: string): boolean {
  return existsSync(helperManifest(root));
}

export async function removeHelper(root: string): Promise<void> {
  await rm(noteFile(root), { force: true });
  await rm(helperManifest(root), { force: true });
}

/** A helper whose container restarts carries on from its note. */
export function writeNote(root: string, note: object): Promise<void> {
  return replaceFile(root, noteFile(root), JSON.stringify(note));
}

export function readNote<T>(root: string, schema: z.ZodType<T>): Promise<T | undefined> {
  return readFile(noteFile(root), 'utf8')
    .then((text) => schema.parse(JSON.parse(text)))
    .catch(() => undefined);
}

/** The kubelet never sees half of it, and it outlasts a power cut. */
export async function replaceFile(root: string, file: string, content: string, mode = 0o600): Promise<void> {
  const draft = join(root, 'kube-interlock-retired.draft');
  await writeFile(draft, content, { mode, flush: true });
  await rename(draft, file);
}

function noteFile(root: string): string {
  return join(root, 'kube-interlock-retired.note');
}
