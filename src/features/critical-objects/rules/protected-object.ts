import { distinct, listOf, shellWord } from '../../../base/text.ts';
import type { Settings } from '../../../config/config.ts';
import type { Finding, Rule } from '../../../engine/rule.ts';
import type { Actor, Deletion, Write } from '../../../kube/change.ts';
import { isKind } from '../../../kube/kinds.ts';
import { cel, type Match, requestsTo } from '../../../kube/match.ts';
import { isTrue, type KubeObject, nameOf } from '../../../kube/objects/fields.ts';
import { COLLECTORS, CONTROLLER_MANAGER } from '../../../kube/system-users.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { distributionOf } from '../../../topology/roles.ts';
import { checkExpectedObjects, CLUSTER_INFO, KUBE_PROXY, KUBEADM_CONFIG, runsKubeProxy } from '../expected-objects.ts';
import { protectedObjectsIn } from '../settings.ts';

const rule = 'protected-object';

interface Protection {
  resource: string;
  namespace: string;
  name: string;
  /** Completes "deleting it would…". */
  harm: string;
  remedy: string;
  onlyWarn?: true;
}

const EDIT_IN_PLACE = 'Change it in place, with kubectl edit, apply or replace.';

const EXEMPT = [...COLLECTORS, CONTROLLER_MANAGER];

export const protectedObject: Rule = {
  id: rule,
  about: {
    summary: 'The objects that the control plane needs are there.',
    why: 'Nothing fails when one is deleted. It fails at the next restart, join or upgrade, far from the cause.',
    gates:
      "Deleting a distribution's bootstrap marker or moving it back from complete; deleting kube-proxy's ConfigMap, " +
      'kubeadm-config, cluster-info, or anything in the setting protectedObjects. Deleting the Service of a live ' +
      'APIService gets a warning.',
    reports: 'Any of those ConfigMaps that this distribution should have, and that is missing or incomplete.',
    remedy: 'Remove what depends on the object first, or change it in place.',
  },
  matches: (view, settings) => [deletions(protections(view, settings)), ...markerUpdates(view)],
  judge(view, change, { settings }) {
    if (change.type === 'write') return judgeMarkerWrite(view, change);
    return change.type === 'delete' ? judgeDeletion(view, change, settings) : [];
  },
  check: checkExpectedObjects,
};

function protections(view: ClusterView, settings: Settings): Protection[] {
  const all: Protection[] = [
    { ...KUBEADM_CONFIG, harm: 'break kubeadm join and kubeadm upgrade', remedy: EDIT_IN_PLACE },
    { ...CLUSTER_INFO, harm: 'keep new nodes from joining', remedy: EDIT_IN_PLACE },
  ];
  if (runsKubeProxy(view)) {
    const remedy = `${EDIT_IN_PLACE} To remove kube-proxy, delete its DaemonSet first.`;
    all.push({ ...KUBE_PROXY, harm: 'keep every new kube-proxy pod from starting', remedy });
  }
  const { bootstrap } = distributionOf(view);
  if (bootstrap) {
    const remedy = 'Leave it: it is needed for the life of the cluster.';
    all.push({ resource: 'configmaps', ...bootstrap.marker, harm: bootstrap.harm, remedy });
  }
  for (const listed of protectedObjectsIn(settings)) {
    all.push({ ...listed, harm: 'go against the setting protectedObjects', remedy: 'Take it off that list first.' });
  }
  return [...all, ...liveBackends(view)];
}

/**
 * A dead APIService protects nothing: deleting it and its Service is the usual cure. A live one's Service gets only a
 * warning. `kubectl delete -f` goes in the file's order, and does not come back for what was refused.
 */
function liveBackends(view: ClusterView): Protection[] {
  const live = view
    .list('APIService')
    .filter(({ metadata, status }) => !metadata.deletionTimestamp && isTrue(status.conditions, 'Available'));
  return live.flatMap(({ spec: { service } }) => {
    if (!service) return [];
    const { namespace, name } = service;
    const served = live
      .filter(({ spec }) => spec.service?.namespace === namespace && spec.service.name === name)
      .map(({ metadata }) => metadata.name);
    const harm = `take down APIService ${listOf(served)}, which fails discovery and keeps namespaces from being deleted`;
    const remedy = `Create it again or, to remove that API, delete its APIService too:\nkubectl delete apiservice ${served.sort().map(shellWord).join(' ')}`;
    return [{ resource: 'services', namespace, name, harm, remedy, onlyWarn: true }];
  });
}

function keyOf({ resource, namespace, name }: typeof KUBE_PROXY): string {
  return `${resource.split('.')[0] ?? ''}/${namespace}/${name}`;
}

function deletions(all: readonly Protection[]): Match {
  const namespace = '(has(oldObject.metadata.namespace) ? oldObject.metadata.namespace : "")';
  // The review of a delete-collection has no name of its own.
  const key = `request.resource.resource + "/" + ${namespace} + "/" + oldObject.metadata.name`;
  return {
    name: 'protected-objects',
    phase: 'validate',
    rules: distinct(all.map(({ resource }) => resource)).map((resource) => requestsTo(resource, ['DELETE'])),
    namespaces: distinct(all.map((one) => one.namespace).filter(Boolean)),
    conditions: [
      { name: 'listed', expression: `${key} in ${cel(distinct(all.map(keyOf)))}` },
      { name: 'not-a-collector', expression: `!(request.userInfo.username in ${cel(EXEMPT)})` },
    ],
  };
}

function markerUpdates(view: ClusterView): Match[] {
  const marker = distributionOf(view).bootstrap?.marker;
  if (!marker) return [];
  const rules = [requestsTo('configmaps', ['UPDATE'])];
  const conditions = [{ name: 'marker', expression: `request.name == ${cel(marker.name)}` }];
  return [{ name: 'bootstrap-marker', phase: 'validate', rules, namespaces: [marker.namespace], conditions }];
}

function judgeDeletion(view: ClusterView, change: Deletion & { actor: Actor }, settings: Settings): Finding[] {
  const { object, resource, actor } = change;
  const { namespace, name } = object.metadata;
  if (EXEMPT.includes(actor.username) || view.get('Namespace', '', namespace)?.metadata.deletionTimestamp) return [];
  const protection = protections(view, settings).find(
    (one) => one.resource === resource && one.namespace === namespace && one.name === name,
  );
  if (protection) {
    const message = `deleting ${nameOf(object)} would ${protection.harm}.`;
    const { remedy, onlyWarn } = protection;
    return [
      onlyWarn
        ? { rule, verdict: 'allow', warning: true, message, remedy }
        : { rule, verdict: 'deny', message, remedy },
    ];
  }
  if (keyOf({ resource, namespace, name }) !== keyOf(KUBE_PROXY) || view.covers('DaemonSet', namespace, name))
    return [];
  const message = "kube-proxy's DaemonSet could not be read. If it exists, no new pod of it will start.";
  return [{ rule, verdict: 'unknown', message, remedy: 'Delete the DaemonSet first.' }];
}

function judgeMarkerWrite(view: ClusterView, { before, after }: Write): Finding[] {
  const isComplete = (marker?: KubeObject): boolean =>
    marker !== undefined && isKind(marker, 'ConfigMap') && marker.data.status === 'complete';
  const { bootstrap } = distributionOf(view);
  if (!bootstrap || !isComplete(before) || isComplete(after)) return [];
  if (nameOf(after) !== nameOf({ kind: 'ConfigMap', metadata: bootstrap.marker })) return [];
  const message = `moving ${nameOf(after)} back from "complete" would ${bootstrap.harm}.`;
  return [{ rule, verdict: 'deny', message, remedy: 'Leave its status at "complete".' }];
}
