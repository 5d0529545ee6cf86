// Which holders to repair: the table in docs/api-address.md. Pure.
import type { Address } from '../../../base/address.ts';
import { formerUrl, isCutOff, lastChange, staleConsumers } from '../consumers.ts';
import { type Holder, lastWriteOf } from '../holders.ts';
import { hasYielded, isUnderWay, recordOn, type RepairRecord, reversions } from '../repair-record.ts';
import { failureOf, isGood, type Site, wantedAt } from '../site.ts';

export type Repair = {
  holder: Holder;
  from: string;
  to: string;
  /** Why, to follow "because". */
  cause: string;
  /** The old address is dead, so a consumer that fails on the new one is no worse off. */
  outage: boolean;
} & (
  | { action: 'rewrite'; writes: number }
  /** The holder is right, and pods from before `changedAt` are not. */
  | { action: 'restart'; changedAt: number }
  | { action: 'resume' }
);

/** A holder that needs a repair and does not get one. */
export interface Refusal {
  holder: Holder;
  reason: string;
}

export interface Terms {
  now: number;
  /** A person asked: do not wait, and try again what failed before. */
  asked: boolean;
  hasFailedLong(address: Address): boolean;
  /** A writer that replaces the whole object erases the record, but not the guard's memory of it. */
  remembered(holder: Holder): RepairRecord | undefined;
}

/** In the order of `site.holders`, which has those with a canary first. */
export function planRepairs(site: Site, terms: Terms): { repairs: Repair[]; refusals: Refusal[] } {
  const steps = site.holders.flatMap((holder): (Repair | Refusal)[] => {
    const { address, role, problem } = holder;
    if (role === 'cluster' || role === 'control-plane') return [];
    if (!address) return [{ holder, reason: `${holder.field} cannot be read: ${problem}` }];
    const step =
      resumption(site, holder, address) ??
      rewrite(site, holder, address, terms) ??
      restart(site, holder, address, terms);
    if (step && 'action' in step && site.remote && !site.declared) {
      return [{ holder, reason: `${step.cause}, but a workload cluster is repaired only towards a declared address` }];
    }
    return step ? [step] : [];
  });
  return { repairs: steps.filter((step) => 'action' in step), refusals: steps.filter((step) => 'reason' in step) };
}

function resumption({ view }: Site, holder: Holder, address: Address): Repair | undefined {
  const record = recordOn(holder.object);
  if (!isUnderWay(record) || record.to !== address.url) return undefined;
  const { from, to } = record;
  const outage = failureOf(view, { ...address, url: from }) !== undefined;
  return { action: 'resume', holder, from, to, outage, cause: `the repair from ${from} was not finished` };
}

function rewrite(site: Site, holder: Holder, address: Address, terms: Terms): Repair | Refusal | undefined {
  const { view } = site;
  const wanted = wantedAt(site);
  const failure = failureOf(view, address);
  const undeclared = wanted?.declared && wanted.url !== address.url;
  if (holder.indirect || !(undeclared || (failure && (terms.asked || terms.hasFailedLong(address))))) return undefined;

  const cause = failure
    ? `${address.url} does not work: ${failure}`
    : `${wanted?.source ?? ''} declares another address`;
  const refuse = (why: string): Refusal => ({ holder, reason: `${cause}; ${why}` });
  if (!wanted || !isGood(view, { ...address, url: wanted.url }))
    return refuse('no good address is known to put in its place');
  const recordOf = (one: Holder): RepairRecord | undefined => recordOn(one.object) ?? terms.remembered(one);
  const record = recordOf(holder);
  if (!terms.asked) {
    if (hasYielded(holder, record, terms.now)) {
      return refuse(`${lastWriteOf(holder)?.manager ?? 'something'} keeps writing it back, so the guard has stopped`);
    }
    // What one canary could not reach is not written anywhere else either.
    const failed = site.holders.some((one) => {
      const last = recordOf(one);
      return last?.phase === 'rolled-back' && last.to === wanted.url && last.from === one.address?.url;
    });
    if (failed) return refuse(`a canary could not reach ${wanted.url}, so only \`interlock repair --yes\` tries again`);
  }
  const writes = reversions(holder, record, terms.now) + 1;
  return { action: 'rewrite', holder, from: address.url, to: wanted.url, cause, outage: Boolean(failure), writes };
}

function restart({ view }: Site, holder: Holder, address: Address, terms: Terms): Repair | Refusal | undefined {
  const from = formerUrl(view, holder);
  const former = from === undefined ? undefined : { ...address, url: from };
  const failure = former && failureOf(view, former);
  if (!failure || !(terms.asked || terms.hasFailedLong(former)) || !(holder.indirect || isGood(view, address)))
    return undefined;
  if (staleConsumers(view, holder).every(({ spec }) => isCutOff(view.get('Node', '', spec.nodeName ?? ''))))
    return undefined;
  const cause = `pods still run on ${former.url}, which does not work: ${failure}`;
  const record = recordOn(holder.object);
  if (record?.phase === 'halted' && record.to === address.url && !terms.asked) {
    return { holder, reason: `${cause}; a restarted pod failed, so only \`interlock repair --yes\` tries again` };
  }
  const changedAt = lastChange(view, holder) || terms.now;
  return { action: 'restart', holder, from: former.url, to: address.url, cause, outage: true, changedAt };
}
