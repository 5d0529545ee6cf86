import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { CORE_SCHEMA, loadAll } from 'js-yaml';
import { expect } from 'vitest';
import { folderOf } from './cli.ts';
import { expectSchema } from './schemas.ts';

const ROOT = fileURLToPath(new URL('../cases', import.meta.url));
const EXIT_CODES = { allow: 0, deny: 1, wait: 3, unknown: 4 };

export const CASES = readdirSync(ROOT).filter((name) => name !== 'README.md');

export const clusterOf = (name, saved = 'cluster') => join(ROOT, name, saved);

export const asksOf = (name) => JSON.parse(readFileSync(join(ROOT, name, 'expect.json'), 'utf8')).asks;

/** The folders that a case asks about, each with its questions. An archive is a copy of one of them. */
export function savedOf(name) {
  const asks = asksOf(name);
  const folderFor = (ask) => ask.from ?? 'cluster';
  const folders = [...new Set(asks.map(folderFor))].filter((saved) => statSync(clusterOf(name, saved)).isDirectory());
  return folders.map((saved) => [saved, asks.filter((ask) => folderFor(ask) === saved)]);
}

/** Each file of a saved cluster, with its objects if it is the plain list that most cases have. */
export function filesOf(name, saved) {
  const folder = clusterOf(name, saved);
  const paths = readdirSync(folder, { recursive: true }).filter((path) => statSync(join(folder, path)).isFile());
  return paths.sort().map((path) => {
    const text = readFileSync(join(folder, path), 'utf8');
    const documents = /objects\.yaml$|core\/.*\.yaml$/.test(path)
      ? loadAll(text, undefined, { schema: CORE_SCHEMA })
      : undefined;
    return { path, text, objects: documents?.filter(Boolean).flatMap((document) => document.items ?? document) };
  });
}

/** A case's objects, and its other files by name. */
export function contentsOf(name, saved) {
  const files = filesOf(name, saved);
  return {
    objects: files.flatMap(({ objects }) => objects ?? []),
    etcd: Object.fromEntries(files.filter(({ objects }) => !objects).map(({ path, text }) => [path, text])),
  };
}

/** A case's cluster in a new folder, after `edit` has changed its objects or returned others. */
export function edited(name, edit) {
  const { objects, etcd } = contentsOf(name);
  const find = (kind, named) => objects.find((one) => one.kind === kind && one.metadata.name === named);
  const result = edit({ objects, find });
  return folderOf({ ...etcd, 'objects.json': { kind: 'List', items: Array.isArray(result) ? result : objects } });
}

/** Asks one question of a case through `run`, about the cluster in `from`, and expects the stated answer. */
export async function expectAnswer(run, name, ask, from = clusterOf(name, ask.from)) {
  const interlock = async (...args) => {
    const { code, stdout, stderr } = await run([...args, '--from', from, '-o', 'json']);
    expect(stdout, stderr).not.toBe('');
    expectSchema(args[0], JSON.parse(stdout));
    return { code, output: JSON.parse(stdout), label: `${name} ${JSON.stringify(ask)}: ${stdout}` };
  };
  const expectWording = (said) => {
    if (ask.says) expect(JSON.stringify(said)).toMatch(new RegExp(ask.says, 'i'));
    if (ask.never) expect(JSON.stringify(said)).not.toMatch(new RegExp(ask.never, 'i'));
  };
  if (ask.canRemove) {
    const { code, output, label } = await interlock('can-remove', ask.canRemove);
    expectWording(output.findings);
    expect(ask.verdicts, label).toContain(output.verdict);
    expect(code, label).toBe(EXIT_CODES[output.verdict]);
    const against = output.findings.filter(({ verdict, remedy }) => verdict !== 'allow' && remedy);
    if (ask.rules)
      expect(
        against.some(({ rule }) => ask.rules.includes(rule)),
        label,
      ).toBe(true);
  } else if (ask.plan) {
    const { code, output, label } = await interlock('plan', ...ask.plan);
    expectWording(output.blocked);
    const waves = output.waves.map(({ nodes }) => nodes);
    const waveOf = (node) => waves.findIndex((nodes) => nodes.includes(node));
    expect(output.blocked.map(({ node }) => node).sort(), label).toEqual(ask.blocked.toSorted());
    expect(code, label).toBe(ask.blocked.length > 0 ? 1 : 0);
    expect(waves.length, label).toBeLessThanOrEqual(ask.mostWaves ?? Infinity);
    for (const node of ask.alone ?? []) expect(waves, label).toContainEqual([node]);
    for (const [first, then] of ask.before ?? []) expect(waves.slice(0, waveOf(then)).flat(), label).toContain(first);
    for (const nodes of ask.apart ?? []) expect(new Set([-1, ...nodes.map(waveOf)]).size, label).toBe(nodes.length + 1);
  } else if (ask.review) {
    const soon = new Date(Date.now() + 600_000).toISOString();
    const review = readFileSync(join(ROOT, name, ask.review), 'utf8').replace('$IN_TEN_MINUTES', soon);
    const { output, label } = await interlock('review', join(folderOf({ 'review.json': review }), 'review.json'));
    expectWording(output.response);
    const { uid, allowed, warnings = [], status } = output.response;
    expect({ uid, allowed }, label).toEqual({ uid: JSON.parse(review).request.uid, allowed: ask.allowed });
    if (ask.warns) expect(warnings, label).not.toEqual([]);
    if (!allowed) expect(ask.codes, label).toContain(status.code);
    if (!allowed) expect(status.message, label).toMatch(new RegExp(ask.rules.join('|')));
  } else {
    const { code, output, label } = await interlock('check');
    expect(code, label).toBe(output.findings.some(({ severity }) => severity === 'error') ? 1 : 0);
    expectWording(output.findings);
    const problems = output.findings.filter(
      ({ severity, rule }) => severity !== 'info' && (ask.rules?.includes(rule) ?? true),
    );
    if (ask.check === 'silent') expect(problems, label).toEqual([]);
    else {
      const graded = JSON.stringify(problems.filter(({ severity }) => severity === (ask.severity ?? severity)));
      expect(
        ask.mentions.some((word) => graded.includes(word)),
        label,
      ).toBe(true);
    }
  }
}
