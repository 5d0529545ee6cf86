import { within } from '../base/waiting.ts';
import type { OpenFlags } from '../engine/cluster/cluster.ts';
import { type Features, savedFormatOf } from '../engine/features.ts';
import { KubeClient } from '../kube/api/client.ts';
import { findCluster } from '../kube/api/kubeconfig.ts';
import { list } from '../kube/api/list.ts';
import { kindNamed } from '../kube/target.ts';
import { loadSaved } from '../saved/load.ts';

const LOOKUP_MS = 2000;

/** The targets of the kind that `typed` starts with, spelled as it spells them. */
export async function targetsLike(typed: string, flags: OpenFlags, features: Features): Promise<string[]> {
  const [word = '', ...path] = typed.split('/');
  const kind = kindNamed(word, ['Node', 'Machine', 'Pod']);
  if (!kind) return [];
  const typedNamespace = path.length > 1 ? path[0] : flags.namespace;
  const namespace = kind === 'Node' ? undefined : typedNamespace;
  const spell = ({ metadata }: { metadata: { namespace: string; name: string } }): string =>
    [word, path.length === 1 && flags.namespace ? '' : metadata.namespace, metadata.name].filter(Boolean).join('/');
  if (flags.from !== undefined) {
    const saved = await loadSaved(flags.from, savedFormatOf(features), () => undefined);
    return saved.list(kind, namespace).map(spell);
  }

  // Pods are completed in two steps, so that a large cluster is never asked for all of them.
  const firstStep = kind === 'Pod' && namespace === undefined;
  const client = new KubeClient(findCluster(flags, process.env).kubeConfig);
  try {
    const query = { kind: firstStep ? 'Namespace' : kind, namespace } as const;
    const { objects } = await within(LOOKUP_MS, undefined, (signal) => list(client, query, signal));
    return objects.map((object) => spell(object) + (firstStep ? '/' : ''));
  } finally {
    client.close();
  }
}
