import type { KubeClient } from '../../kube/api/client.ts';
import { hasStatus } from '../../kube/api/errors.ts';
import { pathTo } from '../../kube/api/paths.ts';
import { GUARD_NAME } from '../../kube/marks.ts';

const PROOF_LASTS_MS = 1000;

/** Whether this replica may set gates in a namespace. One answer serves a burst of new pods. */
export class Permission {
  #last: { namespace: string; until: number; granted: Promise<boolean> } | undefined;

  constructor(private readonly client: KubeClient) {}

  isGranted(namespace: string): Promise<boolean> {
    if (this.#last?.namespace !== namespace || performance.now() > this.#last.until) {
      this.#last = { namespace, until: performance.now() + PROOF_LASTS_MS, granted: this.#probe(namespace) };
    }
    return this.#last.granted;
  }

  /** The API server checks the permission before it looks for the pod, so "not found" is a yes. */
  #probe(namespace: string): Promise<boolean> {
    const path = `${pathTo('Pod', namespace, `${GUARD_NAME}-permission-probe`)}/status`;
    return this.client.patch(path, 'strategic', {}, { query: { dryRun: 'All' }, timeoutMs: 2000 }).then(
      () => true,
      (error: unknown) => hasStatus(error, 404),
    );
  }
}
