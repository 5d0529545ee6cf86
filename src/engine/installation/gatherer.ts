import { sleep } from '../../base/waiting.ts';
import { getObject } from '../../kube/api/get.ts';
import { GUARD_NAME, isMarked } from '../../kube/marks.ts';
import { jsonAnnotation } from '../../kube/objects/fields.ts';
import type { Lease } from '../../kube/objects/hosts.ts';
import type { Query } from '../../kube/query.ts';
import { gapFor, readBeside } from '../../kube/read.ts';
import type { Store } from '../../kube/store.ts';
import type { Sources } from '../../topology/sources.ts';
import type { Gatherer } from '../feature.ts';
import { type GuardEvidence, modesByRule, namespaces, registrationState } from './evidence.ts';
import {
  CERTIFICATE_EXPIRES,
  homeOf,
  LEADER_LEASE,
  MODES_IN_FORCE,
  readRegistration,
  SELF_TEST_RESULT,
  UNREADABLE_SECRETS,
} from './installation.ts';

/** Longer than a leader takes to renew, or a follower to take a Lease that was released. */
const RENEWED_WITHIN_MS = 3000;

type Reading = Pick<Sources, 'client' | 'now' | 'namespace'>;

export function guardGatherer(sources: Reading): Gatherer {
  return {
    async gather(view, { type }, signal) {
      if (type === 'survey' || type === 'drain-node') await surveyGuard(sources, view, signal);
      if (type === 'survey') await readMarked(sources, view, signal);
    },
  };
}

export async function surveyGuard(sources: Reading, view: Store, signal: AbortSignal): Promise<void> {
  let reading: Query = { kind: 'ValidatingWebhookConfiguration', name: GUARD_NAME };
  try {
    const validate = await readRegistration(sources.client, 'validate', signal);
    const mutate = await readRegistration(sources.client, 'mutate', signal);
    const namespace = homeOf([validate, mutate]) ?? sources.namespace;
    const evidence: GuardEvidence = {
      namespace,
      validate: registrationState(validate),
      mutate: registrationState(mutate),
    };
    view.evidence.guard = evidence;
    reading = { kind: 'Lease', namespace, name: LEADER_LEASE };
    if (validate || mutate) evidence.leader = await leaderIn(sources, namespace, signal);
  } catch (error) {
    view.gaps.push(gapFor(reading, error));
  }
}

/** The workloads that people put a Service's marks on by mistake. No rule reads them otherwise. */
async function readMarked(sources: Reading, view: Store, signal: AbortSignal): Promise<void> {
  for (const kind of ['Deployment', 'StatefulSet', 'DaemonSet', 'Ingress'] as const) {
    const query = { kind, keep: { id: 'marked', test: isMarked } };
    await readBeside(view, sources, [query], signal).catch((error: unknown) => view.gaps.push(gapFor(query, error)));
  }
}

async function leaderIn(
  { client, now }: Reading,
  namespace: string,
  signal: AbortSignal,
): Promise<GuardEvidence['leader']> {
  const read = (): Promise<Lease | undefined> =>
    getObject(client, 'Lease', { namespace, name: LEADER_LEASE }, { signal });
  const first = await read();
  const isFresh = Math.abs(now() - Date.parse(first?.spec.renewTime ?? '')) < RENEWED_WITHIN_MS;
  let lease = first;
  let alive = isFresh && Boolean(first?.spec.holderIdentity);
  // Its clock and ours may differ, so a Lease that looks old gets the time to be renewed.
  const deadline = performance.now() + RENEWED_WITHIN_MS;
  while (!alive && performance.now() < deadline) {
    await sleep(250, signal);
    lease = await read();
    alive = Boolean(lease?.spec.holderIdentity) && lease?.metadata.resourceVersion !== first?.metadata.resourceVersion;
  }
  const published = lease?.metadata.annotations ?? {};
  return {
    alive,
    selfTest: (['passed', 'failed'] as const).find((result) => result === published[SELF_TEST_RESULT]),
    certificateExpires: published[CERTIFICATE_EXPIRES],
    modes: lease && jsonAnnotation(lease, MODES_IN_FORCE, modesByRule),
    unreadableSecrets: lease && jsonAnnotation(lease, UNREADABLE_SECRETS, namespaces),
  };
}
