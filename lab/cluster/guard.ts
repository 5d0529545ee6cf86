import type { V1Lease, V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Api } from '../api.ts';
import { digestOf } from '../cache.ts';
import { REPOSITORY } from '../paths.ts';
import { outputOf } from '../process.ts';
import { until } from '../wait.ts';
import type { Admin } from './admin.ts';
import { Host } from './host.ts';
import { type HostName, INSIDE, PRODUCT_REPOSITORY } from './layout.ts';
import { isReady } from './status.ts';

const NAME = 'kube-interlock';
const TAG_FILE = join(INSIDE.state, 'product-tag');

/** The product, as its chart installs it. */
export class Guard {
  readonly namespace = NAME;

  private readonly valuesFile: string;

  constructor(
    private readonly cluster: Admin,
    private readonly hosts: () => Host[],
  ) {
    this.valuesFile = `${cluster.kubeconfig}.values`;
  }

  /** The product's image, which every host has. */
  get image(): string {
    return `${PRODUCT_REPOSITORY}:${readFileSync(TAG_FILE, 'utf8')}`;
  }

  /** Puts the image that the launcher has copied in on every host. False if they had it already. */
  async importImage(tag: string): Promise<boolean> {
    if (existsSync(TAG_FILE) && readFileSync(TAG_FILE, 'utf8') === tag) return false;
    await Promise.all(this.hosts().map((host) => host.importImage(INSIDE.productArchive)));
    writeFileSync(TAG_FILE, tag);
    return true;
  }

  /**
   * Installs or upgrades it, with these values over the chart's defaults, and resolves once only new replicas are left.
   * It does nothing if those are the values that it has.
   */
  async install(values: object = {}): Promise<void> {
    const image = { repository: PRODUCT_REPOSITORY, tag: readFileSync(TAG_FILE, 'utf8') };
    // The annotation restarts the replicas. A kubelet can take over a minute to update a mounted ConfigMap.
    const input = JSON.stringify({ image, podAnnotations: { values: digestOf(values) }, ...values });
    if (existsSync(this.valuesFile) && readFileSync(this.valuesFile, 'utf8') === input) return;
    rmSync(this.valuesFile, { force: true });
    const release = [NAME, join(REPOSITORY, 'manifests', 'chart'), '--namespace', NAME, '--create-namespace'];
    outputOf(
      await this.cluster.run('helm', ['upgrade', '--install', ...release, '--reset-values', '--values=-'], { input }),
    );
    await this.cluster.must(['rollout', 'status', '--namespace', NAME, `deployment/${NAME}`]);
    await this.untilReady();
    writeFileSync(this.valuesFile, input);
  }

  async uninstall(): Promise<void> {
    rmSync(this.valuesFile, { force: true });
    outputOf(await this.cluster.run('helm', ['uninstall', NAME, '--namespace', NAME, '--wait']));
  }

  /** Makes the Secret that docs/guides/adopt.md describes, and returns the values that use it. */
  async etcdCertificate(): Promise<object> {
    const read = (file: string): string =>
      readFileSync(new Host('cp-1').path(`/etc/kubernetes/pki/etcd/${file}`), 'utf8');
    await this.cluster.api.apply({
      apiVersion: 'v1',
      kind: 'Secret',
      metadata: { name: 'etcd-client', namespace: NAME },
      stringData: {
        'ca.crt': read('ca.crt'),
        'tls.crt': read('healthcheck-client.crt'),
        'tls.key': read('healthcheck-client.key'),
      },
    });
    return { etcd: { secretName: 'etcd-client' } };
  }

  replicas(): Promise<V1Pod[]> {
    return this.cluster.api.list<V1Pod>('Pod', { namespace: NAME, labelSelector: 'app.kubernetes.io/component=guard' });
  }

  /** The guard pods that are on a host, by its name. */
  async guardPods(api: Api = this.cluster.api): Promise<Map<string, V1Pod>> {
    const pods = await api.list<V1Pod>('Pod', {
      namespace: NAME,
      labelSelector: 'app.kubernetes.io/component=guard-pod',
    });
    return new Map(pods.flatMap((pod) => (pod.spec?.nodeName ? [[pod.spec.nodeName, pod]] : [])));
  }

  /** Waits until each host's guard pod is ready, and their budget lets one go. */
  async untilHostsGuarded(): Promise<void> {
    const hosts = this.hosts().filter((host) => host.isControlPlane).length;
    const guarded = async (): Promise<boolean> => {
      const budget = await this.cluster.api.get<V1PodDisruptionBudget>('PodDisruptionBudget', `${NAME}/${NAME}-hosts`);
      return budget?.status?.currentHealthy === hosts && budget.status.disruptionsAllowed === 1;
    };
    await until('a ready guard pod on each host', guarded, 120_000);
  }

  /** The host of the replica that leads. */
  async leaderHost(): Promise<string | undefined> {
    const lease = await this.cluster.api.get<V1Lease>('Lease', `${NAME}/${NAME}-leader`);
    const leads = ({ metadata }: V1Pod): boolean =>
      lease?.spec?.holderIdentity?.startsWith(`${metadata?.name}-`) === true;
    return (await this.replicas()).find(leads)?.spec?.nodeName;
  }

  /** Ends every replica at once, and keeps them away until `revive`. */
  async kill(via?: HostName): Promise<void> {
    await this.cluster.must(['scale', '--namespace', NAME, `deployment/${NAME}`, '--replicas=0'], { via });
    const replicas = ['--namespace', NAME, '--selector=app.kubernetes.io/component=guard'];
    await this.cluster.must(['delete', 'pods', ...replicas, '--force', '--grace-period=0'], { via });
  }

  async revive(): Promise<void> {
    await this.cluster.must(['scale', '--namespace', NAME, `deployment/${NAME}`, '--replicas=2']);
    await this.untilReady();
  }

  async untilReady(): Promise<void> {
    const ready = async (): Promise<boolean> => {
      const replicas = await this.replicas();
      return replicas.length > 0 && replicas.every(isReady);
    };
    await until("the guard's replicas to be ready", ready, 120_000);
  }

  /** The last lines of each replica's log. */
  async logs(lines: number = 40): Promise<string> {
    const replicas = ['--namespace', NAME, '--selector=app.kubernetes.io/component=guard'];
    const options = ['--prefix', '--ignore-errors', `--tail=${lines}`];
    const { stdout, stderr } = await this.cluster.kubectl(['logs', ...replicas, ...options], { timeoutMs: 15_000 });
    return stdout + stderr;
  }
}
