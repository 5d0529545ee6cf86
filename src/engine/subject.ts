import type { Change } from '../kube/change.ts';
import { apiVersionOf } from '../kube/kinds.ts';
import { nameOf } from '../kube/objects/fields.ts';
import type { ClusterView } from '../kube/view.ts';
import { subjectOf } from '../topology/ownership.ts';
import type { Decision } from './decision.ts';

type Described = Pick<Decision, 'action' | 'object'>;

/** What a record says was done, and to what. */
export function subjectFor(view: ClusterView, change: Change): Described {
  const { action, object } = describe(change);
  const { apiVersion, kind, metadata } = subjectOf(view, change) ?? object;
  const { namespace, name, uid } = metadata;
  return { action, object: { apiVersion, kind, metadata: { namespace, name, uid: uid || undefined } } };
}

/** The change's object as `interlock override` takes it. */
export function targetOf(change: Change): string {
  return nameOf(describe(change).object);
}

function describe(change: Change): Described {
  switch (change.type) {
    case 'remove-pod':
      return { action: change.by === 'eviction' ? 'evict' : 'delete', object: named('Pod', change) };
    case 'create-pod':
      return { action: 'create', object: change.pod };
    case 'remove-host':
      if (change.step === 'delete-machine') return { action: 'delete', object: change.machine };
      if (change.step === 'delete-node' || change.step === 'power-off')
        return { action: 'delete', object: change.node };
      return { action: change.step, object: change.node };
    case 'drain-node':
      return { action: 'evict', object: change.node };
    case 'scale-control-plane':
      return { action: 'scale', object: named('KubeadmControlPlane', change) };
    case 'write':
      return { action: change.before ? 'update' : 'create', object: change.after };
    case 'delete':
      return { action: 'delete', object: change.object };
  }
}

function named(
  kind: 'Pod' | 'KubeadmControlPlane',
  { namespace, name }: { namespace: string; name: string },
): Decision['object'] {
  return { apiVersion: apiVersionOf(kind), kind, metadata: { namespace, name } };
}
