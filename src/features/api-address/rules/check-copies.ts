import type { Address } from '../../../base/address.ts';
import { count, listOf, shellWord } from '../../../base/text.ts';
import type { CheckContext, Diagnosis } from '../../../engine/rule.ts';
import { nameOf } from '../../../kube/objects/fields.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { daemonSetOf, failedConsumers, formerUrl, isCutOff, isDoubtful, staleConsumers } from '../consumers.ts';
import { type AddressCopy, lastWriteOf, type Role } from '../copies.ts';
import { ADDRESSES } from '../evidence.ts';
import { hasYielded, isUnderWay, recordOn } from '../repair-record.ts';
import { failureOf, isGood, type Site, siteOf, type Wanted, wantedAt } from '../site.ts';
import { repairCommand, whereToDeclare } from './advice.ts';

const rule = 'api-address';

/** What stops when a copy's address does. */
const CONSEQUENCES: Record<Role, string> = {
  'kube-proxy': 'kube-proxy follows no change to a Service or its endpoints, though its pods show Running',
  cilium: 'Cilium cannot network new pods or follow Services',
  calico: 'Calico cannot network new pods or follow policies',
  'kubeadm-config': "the next kubeadm upgrade copies this address into kube-proxy's ConfigMap",
  'cluster-info': 'no node can join',
  secret: 'Cluster API cannot reach this cluster',
  cluster: 'new Machines cannot join',
  'control-plane': 'new control-plane Machines cannot join',
};

export function checkCopies(view: ClusterView, context: CheckContext): Diagnosis[] {
  const site = siteOf(view, context);
  const wanted = wantedAt(site);
  return [
    ...checkDeclaration(site),
    ...site.copies.flatMap((copy) => [
      ...checkCopy(site, copy, wanted, context.now),
      ...checkConsumers(site, copy),
      ...checkRestarts(site, copy),
    ]),
    ...checkSignatures(view),
  ];
}

function checkDeclaration({ view, declared, cluster }: Site): Diagnosis[] {
  if (!declared) return [];
  const { url, source } = declared;
  const failure = url === undefined ? 'it is not a URL' : failureOf(view, { url });
  if (!failure) return [];
  return [
    {
      rule,
      severity: 'error',
      object: cluster ? nameOf(cluster) : 'service/default/kubernetes',
      message: `${source} declares ${url ?? 'an address'}, which does not work: ${failure}. Nothing is repaired meanwhile.`,
      remedy: 'Make that address work, or declare another.',
    },
  ];
}

function checkCopy(site: Site, copy: AddressCopy, wanted: Wanted | undefined, now: number): Diagnosis[] {
  const { address, field, role } = copy;
  const about = { rule, object: nameOf(copy.object) } as const;
  const consequences = [CONSEQUENCES[role]];
  if (!address) {
    const message = `${field} cannot be read: ${copy.problem}.`;
    return [{ ...about, severity: 'error', message, remedy: 'Correct it by hand: a repair leaves it alone.' }];
  }
  if (copy.indirect) return [];

  const failure = failureOf(site.view, address);
  if (failure) {
    // A private cluster's every address fails from its management cluster, and works from its nodes.
    const unreachable = site.remote && !wanted && role !== 'secret';
    const witness = isDoubtful(site, address) ? witnessOf(site, address, wanted) : undefined;
    const doubtful = unreachable || witness?.fine === true;
    const message = `${field} points at ${address.url}, which does not work${site.remote ? ' from the management cluster' : ''}: ${failure}.${witness?.says ?? ''}`;
    const remedy = remedyFor(site, copy, address, wanted, now);
    return [{ ...about, severity: doubtful ? 'warning' : 'error', message, remedy, consequences }];
  }

  const reference = wanted ?? firstWorking(site);
  if (!reference || reference.url === address.url) return [];
  const standing = isGood(site.view, address) ? 'It works today.' : 'It was not probed.';
  const message = `${field} points at ${address.url}, but ${reference.source} says ${reference.url}. ${standing}`;
  const remedy = wanted?.declared
    ? remedyFor(site, copy, address, wanted, now)
    : `If ${address.url} is going away, declare the right address (${whereToDeclare(site)}), then run:\n${repairCommand(site)}`;
  return [{ ...about, severity: 'warning', message, remedy }];
}

/** What the nodes say of an address that only the probe found dead. Kubelets join through the chosen one, and keep it. */
function witnessOf({ view }: Site, { url }: Address, wanted?: Wanted): { fine: boolean; says: string } | undefined {
  if (wanted) {
    const asked = ADDRESSES.in(view)?.corroborated?.[url] === false;
    return asked
      ? { fine: false, says: ' No pod shows that it fails from the nodes too, so it is not repaired unasked.' }
      : undefined;
  }
  const nodes = view.list('Node');
  const silent = nodes.filter(isCutOff).length;
  if (silent > 0)
    return { fine: false, says: ` ${silent} of ${count(nodes.length, 'kubelet')} stopped reporting too.` };
  const says =
    ' Every kubelet still reports, so only this probe may be failing, as for a name that only the hosts resolve.';
  return nodes.length > 0 ? { fine: true, says } : undefined;
}

function firstWorking({ view, copies, declared }: Site): Omit<Wanted, 'declared'> | undefined {
  const copy = copies.find(({ address, indirect }) => address && !indirect && !failureOf(view, address));
  return copy?.address && !declared ? { url: copy.address.url, source: nameOf(copy.object) } : undefined;
}

function remedyFor(site: Site, copy: AddressCopy, address: Address, wanted: Wanted | undefined, now: number): string {
  if (!wanted) {
    return (
      `Nothing is repaired while the chosen address fails. If it fails from the nodes too, restore ${address.url}, or ` +
      `declare one that works (${whereToDeclare(site)}). Kubelets hold the address on disk: check kubelet.conf too.`
    );
  }
  const target = { ...address, url: wanted.url };
  if (address.serverName && failureOf(site.view, target)) return `Correct its tls-server-name, ${address.serverName}.`;
  if (copy.role === 'cluster' || copy.role === 'control-plane') {
    return `Restore it, or set ${copy.field} to ${wanted.url} at its source: a repair does not change Cluster API's spec.`;
  }
  const record = recordOn(copy.object);
  if (hasYielded(copy, record, now)) {
    return `${lastWriteOf(copy)?.manager ?? 'Something'} keeps writing this address back, so the guard has stopped repairing it. Set ${wanted.url} at that source.`;
  }
  if (record?.phase === 'rolled-back' && record.to === wanted.url) {
    return `A repair was rolled back: a pod on ${record.canary?.node ?? 'one node'} could not reach ${wanted.url}. Find out why, then run:\n${repairCommand(site)} --yes`;
  }
  const first = site.remote && !wanted.declared ? `Declare ${wanted.url} (${whereToDeclare(site)}), then see` : 'See';
  return `${first} the change to ${wanted.url}, and add --yes to make it:\n${repairCommand(site)}`;
}

function checkConsumers(site: Site, copy: AddressCopy): Diagnosis[] {
  const { view } = site;
  const stale = copy.address ? staleConsumers(view, copy) : [];
  const daemonSet = daemonSetOf(view, copy);
  if (stale.length === 0 || !daemonSet) return [];
  const url = formerUrl(view, copy);
  const failure = url && failureOf(view, { ...copy.address, url });
  const nodes = stale.flatMap(({ spec }) => spec.nodeName ?? []);
  const cutOff = nodes.filter((node) => isCutOff(view.get('Node', '', node)));
  const { namespace, name } = daemonSet.metadata;
  const sentences = [
    `${count(stale.length, 'pod')}, on ${listOf(nodes)}, started before the last change to ${copy.field} in ${nameOf(copy.object)}, which a pod reads only once.`,
    url && `The address then was ${url}${failure ? `, which does not work: ${failure}` : ''}.`,
    isUnderWay(recordOn(copy.object)) && 'A repair is restarting them.',
    cutOff.length > 0 && `The kubelet on ${listOf(cutOff)} is cut off and restarts nothing: check its kubelet.conf.`,
  ];
  return [
    {
      rule,
      severity: failure ? 'error' : 'warning',
      object: nameOf(daemonSet),
      message: sentences.filter(Boolean).join(' '),
      remedy: failure
        ? `Restart them, one first as a canary:\n${repairCommand(site)} --yes`
        : `Restart them:\nkubectl -n ${shellWord(namespace)} rollout restart daemonset/${shellWord(name)}`,
      consequences: failure ? [CONSEQUENCES[copy.role]] : undefined,
    },
  ];
}

/** Such a pod shows Running, and is newer than the change, so only the repair's record tells. */
function checkRestarts({ view }: Site, copy: AddressCopy): Diagnosis[] {
  const failed = failedConsumers(view, copy);
  const daemonSet = daemonSetOf(view, copy);
  if (failed.length === 0 || !daemonSet) return [];
  const pods = failed.map(({ metadata }) => shellWord(metadata.name)).sort();
  return [
    {
      rule,
      severity: 'warning',
      object: nameOf(daemonSet),
      message: `a repair halted: ${count(failed.length, 'restarted pod')}, on ${listOf(failed.flatMap(({ spec }) => spec.nodeName ?? []))}, did not reach ${copy.address?.url}.`,
      remedy: `Make that address work from there, then restart what failed:\nkubectl -n ${shellWord(daemonSet.metadata.namespace)} delete pod ${pods.join(' ')}`,
      consequences: [CONSEQUENCES[copy.role]],
    },
  ];
}

function checkSignatures(view: ClusterView): Diagnosis[] {
  const about = { rule, object: 'configmap/kube-public/cluster-info' } as const;
  switch (ADDRESSES.in(view)?.signatures) {
    case 'invalid': {
      const message =
        "a bootstrap token's signature is missing or does not match the kubeconfig, so kubeadm join fails with that token.";
      const remedy =
        'kube-controller-manager signs it: check that it runs, with bootstrapsigner among its --controllers.';
      return [{ ...about, severity: 'warning', message, remedy }];
    }
    case 'forbidden': {
      const message = 'its signatures were not checked: the bootstrap tokens may not be read.';
      return [
        {
          ...about,
          severity: 'info',
          message,
          remedy: 'To check them, run as a user who may list secrets in kube-system.',
        },
      ];
    }
    default:
      return [];
  }
}
