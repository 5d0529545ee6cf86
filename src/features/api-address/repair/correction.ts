import type { Mutation } from '../../../engine/feature.ts';
import type { Change } from '../../../kube/change.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { Store } from '../../../kube/store.ts';
import { clusterRefOf } from '../../../topology/locate.ts';
import type { Sources } from '../../../topology/sources.ts';
import { authorityOf, probeInto } from '../examine.ts';
import type { Prober } from '../prober.ts';
import { recordOn } from '../repair-record.ts';
import { failureOf, isGood, siteFor, siteOf } from '../site.ts';
import { copiesWritten } from '../writes.ts';
import { editOf, recordPatch, type WholeObject } from './edit.ts';

/**
 * Corrects a write that brings back the very address that a repair replaced, while that address is still dead.
 * A person's write is only ever rewritten towards an address that was declared.
 */
export async function correct(
  change: Change,
  view: Store,
  { sources, prober, signal }: { sources: Sources; prober: Prober; signal: AbortSignal },
): Promise<Mutation | undefined> {
  if (change.type !== 'write') return undefined;
  const { before, after } = copiesWritten(change);
  const record = before && recordOn(before.object);
  if (!before?.address || !after?.address || record?.previous === undefined) return undefined;
  if (after.address.url !== record.from || before.address.url === record.from) return undefined;
  if (record.phase === 'rolled-back' || recordOn(after.object)?.phase === 'rolled-back') return undefined;

  const cluster = before.role === 'secret' ? clusterRefOf(view, change.after) : undefined;
  const site = cluster ? siteFor(view, cluster, sources.config()) : siteOf(view, { settings: sources.config() });
  if (site.declared?.url !== before.address.url) return undefined;

  const kept = { ...after.address, url: before.address.url };
  const authority = before.role === 'secret' ? (before.authority ?? '') : await authorityOf(site, sources.client);
  await probeInto(view, [after.address, kept], { prober, authority, signal });
  const failure = failureOf(view, after.address);
  if (!failure || !isGood(view, kept)) return undefined;

  const whole = change.raw.after as WholeObject;
  return {
    rule: 'api-address',
    // A manifest that replaces the whole object would take the record with it.
    patch: [...editOf(whole, after, kept.url).patch, ...recordPatch(whole, record)],
    message:
      `kept ${kept.url} in ${nameOf(after.object)}. This write brought back ${record.from}, which was repaired away ` +
      `and still does not work: ${failure}. Correct it in the manifest or tool that it came from.`,
    warning: true,
  };
}
