import { printable, truncate } from '../base/text.ts';
import type { Decision } from '../engine/decision.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { ignoring } from '../kube/api/errors.ts';
import { apiPath } from '../kube/api/paths.ts';
import { GUARD_NAME } from '../kube/marks.ts';
import type { Entry } from './entry.ts';

/** Puts a series on its object as one Event, whose count grows with it. */
export async function writeEvent(
  client: KubeClient,
  { apiVersion, kind, metadata }: Decision['object'],
  entry: Entry,
  signal: AbortSignal,
): Promise<void> {
  // The Events of cluster-scoped objects live in `default`.
  const namespace = metadata.namespace || 'default';
  const name = `${GUARD_NAME}.${entry.id}`;
  const { rule, outcome, action, user, message } = entry;
  const latest = {
    count: entry.count,
    lastTimestamp: entry.lastAt,
    message: truncate(printable(`${rule}: ${message} (${action} by ${user})`), 1024),
  };
  const routine =
    outcome === 'delayed' || (entry.verdict === 'allow' && (outcome === 'mutated' || outcome === 'acted'));
  const event = {
    metadata: { name },
    involvedObject: { apiVersion, kind, namespace: metadata.namespace, name: metadata.name, uid: metadata.uid },
    type: routine ? 'Normal' : 'Warning',
    reason: `Interlock${outcome.charAt(0).toUpperCase()}${outcome.slice(1)}`,
    action,
    source: { component: GUARD_NAME },
    reportingComponent: GUARD_NAME,
    reportingInstance: entry.replica,
    firstTimestamp: entry.firstAt,
    ...latest,
  };
  const path = apiPath('v1', 'events', namespace, name);
  // An Event expires after an hour, so a long series may have to create it again.
  if (entry.count > 1) {
    const updated = await client.patch(path, 'merge', latest, { signal }).catch(ignoring(404));
    if (updated) return;
  }
  await client.create(apiPath('v1', 'events', namespace), event, { signal }).catch(ignoring(404, 409));
}
