// Proves that a host could run its helper, before anything is changed on any host.
import type { V1Pod } from '@kubernetes/client-node';
import type { KubeClient } from '../../../kube/api/client.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import { pathTo } from '../../../kube/api/paths.ts';
import { GUARD_NAME, nameAfter, OWN_LABELS } from '../../../kube/marks.ts';
import type { ClusterView } from '../../../kube/view.ts';
import { readGuardPod } from '../image.ts';
import { podState, trialPod } from './helper-pod.ts';
import type { Unfinished } from './installation.ts';

const CANNOT_PULL = ['ImagePullBackOff', 'InvalidImageName'];

export class HelperTrial {
  #created = false;

  private constructor(
    private readonly client: KubeClient,
    private readonly pod: V1Pod,
  ) {}

  /**
   * To be passed in order. A static pod can use no pull secret, so where the guard has one, a pod in the
   * guard's namespace first brings the image to the host.
   */
  static async allFor(client: KubeClient, view: ClusterView, node: string, image: string): Promise<HelperTrial[]> {
    const trial = new HelperTrial(client, trialPod(node, image));
    const guard = await readGuardPod(client, view);
    if (!guard?.spec?.imagePullSecrets?.length) return [trial];
    return [new HelperTrial(client, pullingPod(node, image, guard)), trial];
  }

  async advance(): Promise<Unfinished | { state: 'passed' }> {
    const { namespace = '', name = '' } = this.pod.metadata ?? {};
    if (!this.#created) {
      await this.remove();
      await this.client.create(pathTo('Pod', namespace), this.pod);
      this.#created = true;
    }
    const state = await podState(this.client, namespace, name);
    if (state?.phase === 'Succeeded') return { state: 'passed' };
    const because = state?.said ? `: ${state.said}` : '';
    if (!state || state.hasEnded || CANNOT_PULL.includes(state.reason ?? '')) {
      return { state: 'failed', message: `the helper cannot start on ${this.pod.spec?.nodeName}${because}` };
    }
    return { state: 'waiting', message: `trying the helper on ${this.pod.spec?.nodeName}${because}` };
  }

  async remove(): Promise<void> {
    const { namespace, name } = this.pod.metadata ?? {};
    await this.client.delete(pathTo('Pod', namespace, name), { gracePeriodSeconds: 0 }).catch(ignoring(404));
  }
}

function pullingPod(node: string, image: string, { metadata, spec }: V1Pod): V1Pod {
  const { securityContext, resources } = spec?.containers[0] ?? {};
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { namespace: metadata?.namespace, name: nameAfter(`${GUARD_NAME}-pull-`, node), labels: OWN_LABELS },
    spec: {
      nodeName: node,
      restartPolicy: 'Never',
      tolerations: [{ operator: 'Exists' }],
      automountServiceAccountToken: false,
      imagePullSecrets: spec?.imagePullSecrets,
      securityContext: spec?.securityContext,
      containers: [
        { name: 'pull', image, imagePullPolicy: 'IfNotPresent', args: ['--version'], securityContext, resources },
      ],
    },
  };
}
