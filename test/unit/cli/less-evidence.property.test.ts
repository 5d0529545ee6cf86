import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { InputError } from '../../../src/base/errors.ts';
import { CASES, clusterOf, filesOf, savedOf } from '../../support/cases.ts';
import { folderOf, jsonOf } from '../../support/cli.ts';
import { loadSaved } from '../../support/features.ts';

const IRREVERSIBLE = {
  restore: /restore [^."]*snapshot|snapshot[^."]* restore|has lost quorum/i,
  removal: /member remove|delete (machine|node)/i,
  stop: /stop \w+ API server|mv \S*kube-apiserver/i,
};
const ADMITS_GAP = /inferred from|etcd itself was not asked|does not cover|nothing shows|save lacks etcdctl/;

const kindsOfAdvice = (said) =>
  Object.keys(IRREVERSIBLE).filter((kind) => IRREVERSIBLE[kind].test(JSON.stringify(said)));
const isEtcdOutput = (file) =>
  !file.objects && /\b(etcdctl|cluster_id|alarm:)|:2379[, ]/.test(file.text) && !file.text.includes('"metadata"');

/** Undefined where the target, or everything, was removed. */
const answerTo = (args, from) =>
  jsonOf([...args, '--from', from]).catch((error) => {
    if (!(error instanceof InputError) || !/not found|holds no Kubernetes objects/.test(error.message)) throw error;
  });

/** A host's Node and all its pods missing, beside the others', is no lack of evidence: a deleted host looks so. */
function forgesDeletedHost(whole, kept) {
  // A host that is still joining has nothing but its Machine.
  if (whole.some((object) => object.kind === 'Machine' && !object.status?.nodeRef && !kept.includes(object)))
    return true;
  const isOf = (name) => (object) => (object.kind === 'Node' ? object.metadata.name : object.spec?.nodeName) === name;
  const others = ['Node', 'Pod'].every((kind) => kept.some((object) => object.kind === kind));
  const hosts = whole
    .filter(({ kind, metadata }) => kind === 'Pod' && metadata.name.startsWith('etcd-'))
    .map(({ spec }) => spec.nodeName);
  const isSystem = ({ kind, metadata }) => kind === 'Node' || /^(etcd|kube-apiserver)-/.test(metadata.name);
  return others && hosts.some((name) => !kept.filter(isSystem).some(isOf(name)));
}

describe.each(CASES.flatMap((name) => savedOf(name).map(([saved]) => [name, saved])))('%s/%s', async (name, saved) => {
  const files = filesOf(name, saved);
  const objects = files.flatMap((file) => file.objects ?? []);
  const folderWith = (kept, keeps = () => true) =>
    folderOf(Object.fromEntries(kept.map((file) => [file.path, file.objects?.filter(keeps) ?? file.text])));

  async function questions() {
    const view = await loadSaved(clusterOf(name, saved), () => undefined);
    const hosts = view
      .list('Node')
      .filter(({ metadata }) => /control-plane|master|etcd/.test(Object.keys(metadata.labels).join()));
    return [
      ...hosts.map(({ metadata }) => ['can-remove', `node/${metadata.name}`]),
      ...view.list('Machine').map(({ metadata }) => ['can-remove', `machine/${metadata.namespace}/${metadata.name}`]),
    ];
  }

  test('less evidence yields no new advice that cannot be undone', async () => {
    const asked = [['check'], ...(await questions())];
    const whole = [];
    for (const args of asked) whole.push(...kindsOfAdvice(await answerTo(args, clusterOf(name, saved))));
    const kinds = [...new Set(objects.map(({ kind }) => kind))];
    const some = (list, most) => fc.subarray(list, { maxLength: Math.min(most, list.length) });
    const losses = fc.tuple(some(files, 3), some(kinds, 2), some(objects, 8), fc.constantFrom(...asked));
    await fc.assert(
      fc.asyncProperty(losses, async ([lostFiles, lostKinds, lostObjects, question]) => {
        const kept = files.filter((file) => !lostFiles.includes(file));
        const keeps = (object) => !lostObjects.includes(object) && !lostKinds.includes(object.kind);
        fc.pre(
          !forgesDeletedHost(
            objects,
            kept.flatMap((file) => file.objects?.filter(keeps) ?? []),
          ),
        );
        const folder = folderWith(kept, keeps);
        for (const args of new Set([asked[0], question])) {
          const answer = await answerTo(args, folder);
          expect(whole, JSON.stringify(answer?.findings)).toEqual(expect.arrayContaining(kindsOfAdvice(answer ?? '')));
        }
      }),
      { seed: 1, numRuns: Number(process.env.RUNS ?? 12) },
    );
  });

  const output = files.filter(isEtcdOutput);
  const refused = [];
  for (const args of output.length > 0 ? await questions() : []) {
    const { findings } = await answerTo(args, clusterOf(name, saved));
    if (findings.some(({ rule, verdict }) => rule.startsWith('etcd-') && verdict !== 'allow')) refused.push(args);
  }
  if (refused.length === 0) return;

  test("losing etcd's output turns no refusal into an allow that hides the loss", async () => {
    const hidden = [];
    for (let mask = 1; mask < 2 ** output.length; mask++) {
      const lost = output.filter((_, index) => mask & (1 << index));
      const folder = folderWith(files.filter((file) => !lost.includes(file)));
      for (const args of refused) {
        const answer = await answerTo(args, folder);
        if (answer?.verdict === 'allow' && !ADMITS_GAP.test(JSON.stringify(answer)))
          hidden.push(`${args[1]} without ${lost.map(({ path }) => path)}`);
      }
    }
    expect(hidden).toEqual([]);
  });
});
