// gRPC, the certificate library and the port-forward are imported on first use: a guard without etcd access never
// pays for their memory.
import { readFile } from 'node:fs/promises';
import { causeOf } from '../../../base/errors.ts';
import { portOf } from '../../../base/urls.ts';
import type { EtcdTls } from '../../../etcd/connection.ts';
import type { EtcdRoute } from '../../../etcd/route.ts';
import { ignoring } from '../../../kube/api/errors.ts';
import type { Pod } from '../../../kube/objects/workloads.ts';
import { readClusterSecret } from '../../../topology/cluster-secrets.ts';
import type { ControlPlane } from '../../../topology/host.ts';
import { type ClusterRef, workloadKey } from '../../../topology/locate.ts';
import type { Sources } from '../../../topology/sources.ts';
import { clientUrlsOf } from '../../../topology/static-pods.ts';
import { etcdSettingsIn } from '../settings.ts';
import { knownEndpoints } from './known-endpoints.ts';

/** Whose etcd: the guard's own cluster's, a Cluster's, or both for a self-hosted one. */
export interface EtcdOwner {
  own: boolean;
  cluster?: ClusterRef;
}

const CERTIFICATE_REUSE_MS = 10 * 60_000;
const REFUSAL_REUSE_MS = 30_000;

export class EtcdAccess {
  readonly #certificates = new Map<string, { until: number; tls: EtcdTls | undefined }>();

  constructor(private readonly sources: Sources) {}

  /** Undefined if the guard was given no access. Rejects if it was, and cannot use it. */
  async route(plane: ControlPlane, { own, cluster }: EtcdOwner, signal: AbortSignal): Promise<EtcdRoute | undefined> {
    const { endpoints, certFile } = etcdSettingsIn(this.sources.config());
    if (own && (endpoints.length > 0 || certFile)) return this.#direct(plane);
    return cluster && this.#forwarded(plane, cluster, signal);
  }

  /** The Cluster's CA may have changed. */
  forget(cluster: ClusterRef): void {
    this.#certificates.delete(workloadKey(cluster));
  }

  async #direct(plane: ControlPlane): Promise<EtcdRoute> {
    const { endpoints, caFile, certFile, keyFile } = etcdSettingsIn(this.sources.config());
    // Read each time, so that renewed files are picked up.
    const [ca, cert, key] = await Promise.all(
      [caFile, certFile, keyFile].map(async (file) => (file === undefined ? undefined : readFile(file))),
    ).catch((error: unknown) => {
      throw new Error(`cannot read etcd's client certificate: ${causeOf(error)}`, { cause: error });
    });
    const { EtcdConnection } = await import('../../../etcd/connection.ts');
    return {
      // A rollout replaces every host that the configuration names.
      endpoints: [...endpoints, ...knownEndpoints(plane)],
      direct: true,
      open: (endpoint) => Promise.resolve(new EtcdConnection(endpoint, { ca, cert, key })),
    };
  }

  async #forwarded({ hosts }: ControlPlane, cluster: ClusterRef, signal: AbortSignal): Promise<EtcdRoute | undefined> {
    const pods = new Map<string, Pod>();
    for (const { etcdPod } of hosts) {
      if (!etcdPod) continue;
      const [url] = clientUrlsOf(etcdPod);
      if (url) pods.set(url, etcdPod);
    }
    if (pods.size === 0) return undefined;
    const tls = await this.#certificate(cluster, signal);
    if (!tls) return undefined;
    const [client, { EtcdConnection }, { openTunnel }] = await Promise.all([
      this.sources.workloads.connect(cluster.namespace, cluster.name, signal),
      import('../../../etcd/connection.ts'),
      import('../../../etcd/tunnel.ts'),
    ]);
    return {
      endpoints: [...pods.keys()],
      direct: false,
      async open(endpoint) {
        const pod = pods.get(endpoint);
        if (!pod) throw new Error(`no etcd pod serves ${endpoint}`);
        return new EtcdConnection(endpoint, tls, await openTunnel(client, pod, portOf(endpoint)));
      },
    };
  }

  async #certificate(cluster: ClusterRef, signal: AbortSignal): Promise<EtcdTls | undefined> {
    const { now } = this.sources;
    for (const [key, { until }] of this.#certificates) {
      if (until < now()) this.#certificates.delete(key);
    }
    const known = this.#certificates.get(workloadKey(cluster));
    if (known) return known.tls;
    const tls = await this.#issueCertificate(cluster, signal);
    const reuseMs = tls ? CERTIFICATE_REUSE_MS : REFUSAL_REUSE_MS;
    this.#certificates.set(workloadKey(cluster), { tls, until: now() + reuseMs });
    return tls;
  }

  /** Signed by the Cluster's etcd CA. Undefined if that Secret is withheld, or has no key, as with external etcd. */
  async #issueCertificate(cluster: ClusterRef, signal: AbortSignal): Promise<EtcdTls | undefined> {
    const { client, now } = this.sources;
    const secret = await readClusterSecret(client, cluster, 'etcd', signal).catch(ignoring(403, 404));
    const caCert = secret?.['tls.crt'];
    const caKey = secret?.['tls.key'];
    if (!caCert || !caKey) return undefined;
    const { issueClientCertificate } = await import('../../../etcd/client-certificate.ts');
    return issueClientCertificate(caCert, caKey, now());
  }
}
