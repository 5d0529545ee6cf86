import { type Kind, KIND_NAMES, resourceOf } from '../kube/kinds.ts';
import type { Store } from '../kube/store.ts';
import type { Gap } from '../kube/view.ts';
import type { Manifest } from './manifest.ts';

const CURRENT = { at: 0 };

/** Says what a saved cluster covers, and notes as gaps what it lacks. */
export function coverSaved(cluster: Store, manifest: Manifest | undefined): void {
  for (const kind of KIND_NAMES) {
    const objects = cluster.list(kind);
    const written = manifest?.counts[kind] ?? 0;
    if (manifest && objects.length >= written) {
      for (const scope of manifest.scopes) if (scope.kind === kind) cluster.cover({ ...scope, kind }, CURRENT);
      if (objects.length === written) continue;
    } else if (manifest) {
      const cause = `the dump had ${written} and now has ${objects.length}`;
      cluster.gaps.push({ what: `all ${resourceOf(kind)}`, cause, remedy: 'Copy the whole dump, or make a new one.' });
    }
    // An object counts as missing only if others of its kind were saved from that namespace.
    for (const namespace of new Set(objects.map(({ metadata }) => metadata.namespace))) {
      cluster.cover({ kind, namespace }, CURRENT);
    }
  }
  cluster.gaps.push(...(manifest?.gaps ?? unsaved(cluster)));
}

/** Of what nearly every cluster has. */
function unsaved(cluster: Store): Gap[] {
  const lacks = (kind: Kind, namespace?: string): boolean => cluster.list(kind, namespace).length === 0;
  const expected: [Kind, boolean][] = [
    ['Node', lacks('Node')],
    ['Pod', lacks('Pod')],
    ['Service', lacks('Service')],
    ['EndpointSlice', lacks('EndpointSlice') && lacks('Endpoints')],
    ['ConfigMap', lacks('ConfigMap')],
    ['APIService', lacks('APIService')],
  ];
  const resources = expected.filter(([, lacking]) => lacking).map(([kind]) => resourceOf(kind).replace(/\..*/, ''));
  if (resources.length === 0) return [];
  const remedy = `Save them into the folder:\nkubectl get ${resources.join(',')} -A -o yaml > ${resources.join('-')}.yaml`;
  return [{ what: resources.join(', '), cause: 'none were saved', remedy }];
}
