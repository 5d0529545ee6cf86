// Cluster API keeps the way into each workload cluster in a Secret, which the guard may read only if it was let.
import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { distinct } from '../base/text.ts';
import type { KubeClient } from '../kube/api/client.ts';
import { apiPath } from '../kube/api/paths.ts';
import type { Cache } from '../kube/cache.ts';
import { Controller } from '../kube/controller.ts';
import type { ClusterView } from '../kube/view.ts';

declare module '../kube/view.ts' {
  interface Evidence {
    /** Whether a running guard may read Secrets, for each namespace that has Clusters. */
    secretAccess?: ReadonlyMap<string, boolean>;
  }
}

export const GRANT_SECRETS =
  "Set the chart's workloadClusters.enabled, or apply manifests/optional/workload-clusters.yaml, which lets the guard read kubeconfig Secrets.";

/** No watch shows a change of its rights, so it asks again: at most five times a second, however many namespaces. */
const ASK_EVERY_MS = { least: 10_000, forEachNamespace: 200 };

export function namespacesWhereSecrets(view: ClusterView, are: 'readable' | 'withheld'): string[] {
  const answers = [...(view.evidence.secretAccess ?? [])];
  return answers.flatMap(([namespace, isReadable]) => (isReadable === (are === 'readable') ? namespace : [])).sort();
}

/** Keeps `secretAccess` current, on every replica. The keys are namespaces. */
export function secretAccessController({ cluster, client }: { cluster: Cache; client: KubeClient }): Controller {
  const access = new Map<string, boolean>();
  const followed = new Set<string>();
  cluster.view.evidence.secretAccess = access;
  return new Controller({
    name: 'secret-access',
    watch(enqueue, signal) {
      followed.clear();
      const addNew = (): void => {
        for (const namespace of clusterNamespaces(cluster.view).filter((one) => !followed.has(one))) {
          followed.add(namespace);
          enqueue(namespace);
        }
      };
      cluster.onChange(['Cluster'], addNew, signal);
      addNew();
    },
    async reconcile(namespace, signal) {
      if (cluster.view.list('Cluster', namespace).length === 0) {
        followed.delete(namespace);
        access.delete(namespace);
        return undefined;
      }
      access.set(namespace, await mayReadSecrets(client, namespace, signal));
      return { requeueAfter: Math.max(ASK_EVERY_MS.least, followed.size * ASK_EVERY_MS.forEachNamespace) };
    },
  });
}

function clusterNamespaces(view: ClusterView): string[] {
  return distinct(view.list('Cluster').map(({ metadata }) => metadata.namespace));
}

async function mayReadSecrets(client: KubeClient, namespace: string, signal: AbortSignal): Promise<boolean> {
  const path = apiPath('authorization.k8s.io/v1', 'selfsubjectaccessreviews');
  const spec = { resourceAttributes: { verb: 'get', resource: 'secrets', namespace } };
  const { status } = await client.create<V1SelfSubjectAccessReview>(path, { spec }, { signal });
  return status?.allowed === true;
}
