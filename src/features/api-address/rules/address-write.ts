import { sameAddress } from '../../../base/address.ts';
import type { Settings } from '../../../config/config.ts';
import type { Finding } from '../../../engine/rule.ts';
import type { Write } from '../../../kube/change.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { ClusterView } from '../../../kube/view.ts';
import type { AddressCopy } from '../copies.ts';
import type { Probe } from '../evidence.ts';
import { recordOn } from '../repair-record.ts';
import { chosenAt, failureOf, isSilent, probeOf, type Site, siteOf, wantedAt } from '../site.ts';
import { copiesWritten } from '../writes.ts';

const rule = 'api-address';

/** A write that leaves the address alone passes, even if that address is broken. */
export function judgeAddressWrite(view: ClusterView, write: Write, settings: Settings): Finding[] {
  const { before, after } = copiesWritten(write);
  const object = nameOf(write.after);
  if (!after) {
    const needed = before?.address && ['kube-proxy', 'cluster-info', 'secret'].includes(before.role);
    return needed ? [broken(object, before.field, 'it would be gone')] : [];
  }
  if (!after.address) return before && !before.address ? [] : [broken(object, after.field, after.problem)];
  if (sameAddress(before?.address, after.address) || after.indirect || isRollback(before, after)) return [];

  const { url } = after.address;
  const probe = probeOf(view, after.address);
  const failure = failureOf(view, after.address);
  const site = after.role === 'secret' ? undefined : siteOf(view, { settings });
  const wanted = site && wantedAt(site);
  // A broken kube-proxy can cut the guard off from DNS, and must not make it refuse the fix.
  if (probe && isSilent(view, probe) && site && isVouchedFor(site, probe)) {
    const message = `this points ${object} at ${url}, as others do, but the guard could not check it: ${failure}.`;
    return [{ rule, verdict: 'unknown', message, remedy: 'Run `interlock check` on the cluster afterwards.' }];
  }
  if (failure) {
    const instead = wanted && wanted.url !== url ? `Use ${wanted.url}, as ${wanted.source} does, or make` : 'Make';
    return [
      {
        rule,
        verdict: 'deny',
        message: `this would point ${object} at ${url}, which cannot work: ${failure}.`,
        remedy: `${instead} that address work first: it must resolve, connect, and be in the API server's certificate.`,
        evidence: { address: url, result: probe?.result ?? 'unusable' },
      },
    ];
  }
  if (!probe && wanted?.url !== url) {
    const message = `this points ${object} at ${url}, which was not probed.`;
    return [{ rule, verdict: 'unknown', message, remedy: 'Run `interlock check` on the cluster afterwards.' }];
  }
  if (!wanted?.declared || wanted.url === url) return [];
  const message = `${url} works, but ${wanted.source} declares ${wanted.url}, so a repair would undo this write.`;
  return [{ rule, verdict: 'allow', warning: true, message, remedy: 'Change the declared address too.' }];
}

/** A name that does not exist for the guard may for the hosts, but only the operator's own choice is taken on trust. */
function isVouchedFor(site: Site, { url, code }: Probe): boolean {
  const noAnswer = code !== 'ENOTFOUND' && site.copies.some(({ address }) => address?.url === url);
  return noAnswer || chosenAt(site)?.url === url;
}

function broken(object: string, field: string, problem: string): Finding {
  return {
    rule,
    verdict: 'deny',
    message: `this would break ${field} in ${object}: ${problem}.`,
    remedy: `Correct ${field} and write it again.`,
  };
}

/** A failed repair puts the dead address back, and `interlock repair` does that as an ordinary user. */
function isRollback(before: AddressCopy | undefined, after: AddressCopy): boolean {
  const [was, now] = [before && recordOn(before.object), recordOn(after.object)];
  return was?.phase === 'canary' && now?.phase === 'rolled-back' && was.from === after.address?.url;
}
