// A review holds the whole object, so a Secret may reach the webhook only where RBAC lets the guard read it anyway.
import type { V1SelfSubjectAccessReview } from '@kubernetes/client-node';
import { distinct } from '../../base/text.ts';
import type { Runtime } from '../../engine/feature.ts';
import type { KubeClient } from '../../kube/api/client.ts';
import { apiPath } from '../../kube/api/paths.ts';
import { Controller } from '../../kube/controller.ts';
import type { ClusterView } from '../../kube/view.ts';

declare module '../../kube/view.ts' {
  interface Evidence {
    /** The namespaces of Clusters whose Secrets a running guard may read. */
    readableSecrets?: ReadonlySet<string>;
  }
}

/** No watch shows a change of its rights, so it asks again: at most five times a second, however many namespaces. */
const ASK_EVERY_MS = { least: 10_000, forEachNamespace: 200 };

/** Keeps `readableSecrets` current, on every replica. The keys are namespaces. */
export function secretAccessController({ cluster, client }: Runtime): Controller {
  const readable = new Set<string>();
  const followed = new Set<string>();
  cluster.view.evidence.readableSecrets = readable;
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
      const hasClusters = cluster.view.list('Cluster', namespace).length > 0;
      if (!hasClusters) followed.delete(namespace);
      if (hasClusters && (await mayReadSecrets(client, namespace, signal))) readable.add(namespace);
      else readable.delete(namespace);
      const requeueAfter = Math.max(ASK_EVERY_MS.least, followed.size * ASK_EVERY_MS.forEachNamespace);
      return hasClusters ? { requeueAfter } : undefined;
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
