import type { KubeClient } from '../kube/api/client.ts';
import { pathTo } from '../kube/api/paths.ts';
import { type Phase, PHASES } from '../engine/installation/installation.ts';
import { GUARD_NAME, SELF_TEST, selfTestEcho } from '../kube/marks.ts';
import type { Match } from '../kube/match.ts';

/** The one webhook that matches in the guard's own namespace: only a dry run, of an object with the guard's label. */
export function selfTestMatch(phase: Phase, namespace: string): Match {
  return {
    name: 'self-test',
    phase,
    rules: [{ apiGroups: [''], apiVersions: ['v1'], resources: ['configmaps'], operations: ['CREATE'] }],
    namespaces: [namespace],
    withLabel: SELF_TEST,
    conditions: [{ name: 'dry-run', expression: 'has(request.dryRun) && request.dryRun' }],
  };
}

/** Sends a dry run through the API server, and resolves with whether a guard answered it in both phases. */
export async function selfTest(client: KubeClient, namespace: string, signal: AbortSignal): Promise<boolean> {
  const warnings: string[] = [];
  const probe = { metadata: { name: `${GUARD_NAME}-self-test`, labels: { [SELF_TEST]: 'true' } } };
  await client.create(pathTo('ConfigMap', namespace), probe, {
    query: { dryRun: 'All' },
    // Longer than two webhooks that time out.
    timeoutMs: 15_000,
    signal,
    onWarning: (text) => warnings.push(text),
  });
  return PHASES.every((phase) => warnings.some((text) => text.includes(selfTestEcho(phase))));
}
