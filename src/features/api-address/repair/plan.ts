// Which copies to repair, as docs/guides/move-address.md describes. Pure.
import type { Address } from '../../../base/address.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { formerUrl, isCutOff, isDoubtful, lacksWitness, lastChange, staleConsumers } from '../consumers.ts';
import { type AddressCopy, lastWriteOf } from '../copies.ts';
import { hasYielded, isUnderWay, recordOn, type RepairRecord, reversions } from '../repair-record.ts';
import { failureOf, isGood, type Site, wantedAt } from '../site.ts';

export type Repair = {
  copy: AddressCopy;
  from: string;
  to: string;
  /** Why, to follow "because". */
  cause: string;
  /** The old address is dead, so a consumer that fails on the new one is no worse off. */
  outage: boolean;
} & (
  | { action: 'rewrite'; writes: number }
  /** The copy is right, and pods from before `changedAt` are not. */
  | { action: 'restart'; changedAt: number }
  | { action: 'resume' }
);

/** A copy that needs a repair and does not get one. */
export interface Refusal {
  copy: AddressCopy;
  reason: string;
}

export interface Terms {
  now: number;
  /** A person asked: do not wait, and try again what failed before. */
  asked: boolean;
  hasFailedLong(address: Address): boolean;
  /** A writer that replaces the whole object erases the record, but not the guard's memory of it. */
  remembered(copy: AddressCopy): RepairRecord | undefined;
}

const NO_WITNESS =
  "nothing shows that it fails from the nodes too, so the guard's own resolver or network may be at fault";

/** In the order of `site.copies`, which has those with a canary first. */
export function planRepairs(site: Site, terms: Terms): { repairs: Repair[]; refusals: Refusal[] } {
  const repairs: Repair[] = [];
  const refusals: Refusal[] = [];
  for (const copy of site.copies) {
    const step = stepFor(site, copy, terms);
    if (!step) continue;
    if ('reason' in step) {
      refusals.push(step);
    } else if (site.remote && !site.declared) {
      refusals.push({
        copy,
        reason: `${step.cause}, but a workload cluster is repaired only towards a declared address`,
      });
    } else {
      repairs.push(step);
    }
  }
  return { repairs, refusals };
}

/** Undefined if the copy needs nothing. */
function stepFor(site: Site, copy: AddressCopy, terms: Terms): Repair | Refusal | undefined {
  const { address, role, problem } = copy;
  if (role === 'cluster' || role === 'control-plane') return undefined;
  if (!address) return { copy, reason: `${copy.field} cannot be read: ${problem}` };
  const unfinished = resumption(site, copy, address);
  if (unfinished) return unfinished;
  const ofCopy = rewrite(site, copy, address, terms);
  if (ofCopy) return ofCopy;
  return restart(site, copy, address, terms);
}

function isDue(address: Address, terms: Terms): boolean {
  return terms.asked || terms.hasFailedLong(address);
}

function resumption({ view }: Site, copy: AddressCopy, address: Address): Repair | undefined {
  const record = recordOn(copy.object);
  if (!isUnderWay(record) || record.to !== address.url) return undefined;
  const { from, to } = record;
  const outage = failureOf(view, { ...address, url: from }) !== undefined;
  return { action: 'resume', copy, from, to, outage, cause: `the repair from ${from} was not finished` };
}

function rewrite(site: Site, copy: AddressCopy, address: Address, terms: Terms): Repair | Refusal | undefined {
  const { view } = site;
  const wanted = wantedAt(site);
  const failure = failureOf(view, address);
  const undeclared = wanted?.declared && wanted.url !== address.url;
  const isDead = Boolean(failure) && isDue(address, terms);
  if (copy.indirect || (!undeclared && !isDead)) return undefined;

  const cause = failure
    ? `${address.url} does not work: ${failure}`
    : `${wanted?.source ?? ''} declares another address`;
  const refuse = (why: string): Refusal => ({ copy, reason: `${cause}; ${why}` });
  if (!wanted || !isGood(view, { ...address, url: wanted.url }))
    return refuse('no good address is known to put in its place');
  if (!undeclared && !terms.asked && lacksWitness(site, address)) return refuse(NO_WITNESS);
  const recordOf = (one: AddressCopy): RepairRecord | undefined => recordOn(one.object) ?? terms.remembered(one);
  const record = recordOf(copy);
  if (!terms.asked) {
    if (hasYielded(copy, record, terms.now)) {
      return refuse(`${lastWriteOf(copy)?.manager ?? 'something'} keeps writing it back, so the guard has stopped`);
    }
    // What one canary could not reach is not written anywhere else either.
    const failed = site.copies.some((one) => {
      const last = recordOf(one);
      return last?.phase === 'rolled-back' && last.to === wanted.url && last.from === one.address?.url;
    });
    if (failed) return refuse(`a canary could not reach ${wanted.url}, so only \`interlock repair --yes\` tries again`);
  }
  const writes = reversions(copy, record, terms.now) + 1;
  return { action: 'rewrite', copy, from: address.url, to: wanted.url, cause, outage: Boolean(failure), writes };
}

function restart(site: Site, copy: AddressCopy, address: Address, terms: Terms): Repair | Refusal | undefined {
  const { view } = site;
  const from = formerUrl(view, copy);
  if (from === undefined) return undefined;
  const former = { ...address, url: from };
  const failure = failureOf(view, former);
  if (!failure || !isDue(former, terms)) return undefined;
  // A restart would move the pods to an address that is no better.
  if (!copy.indirect && !isGood(view, address)) return undefined;
  const isOnSilentNode = ({ spec }: Pod): boolean => isCutOff(view.get('Node', '', spec.nodeName ?? ''));
  if (staleConsumers(view, copy).every(isOnSilentNode)) return undefined;
  const cause = `pods still run on ${former.url}, which does not work: ${failure}`;
  if (!terms.asked && isDoubtful(site, former)) return { copy, reason: `${cause}; ${NO_WITNESS}` };
  const record = recordOn(copy.object);
  if (record?.phase === 'halted' && record.to === address.url && !terms.asked) {
    return { copy, reason: `${cause}; a restarted pod failed, so only \`interlock repair --yes\` tries again` };
  }
  const changedAt = lastChange(view, copy) || terms.now;
  return { action: 'restart', copy, from: former.url, to: address.url, cause, outage: true, changedAt };
}
