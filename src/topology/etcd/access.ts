// gRPC, the certificate library and the port-forward are imported on first use: a guard without etcd access never
// pays for their memory.
import { readFile } from 'node:fs/promises';
import { causeOf } from '../../base/errors.ts';
import { portOf } from '../../base/urls.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { readClusterSecret } from '../cluster-secrets.ts';
import type { ControlPlane } from '../hosts.ts';
import { type ClusterRef, workloadKey } from '../locate.ts';
import type { Sources } from '../sources.ts';
import { clientUrlsOf } from '../static-pods.ts';
import type { EtcdConnection, EtcdTls } from './connection.ts';
import { knownEndpoints } from './endpoints.ts';

/** A way to one cluster's members. */
export interface EtcdRoute {
  /** The client URLs to start from. */
  endpoints: string[];
  /** Whether a member that etcd lists can be dialled at the URL that it advertises. */
  direct: boolean;
  open(endpoint: string): Promise<EtcdConnection>;
}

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
    const { endpoints, certFile } = this.sources.config().etcd;
    if (own && (endpoints.length > 0 || certFile)) return this.#direct(plane);
    return cluster && this.#forwarded(plane, cluster, signal);
  }

  /** The Cluster's CA may have changed. */
  forget(cluster: ClusterRef): void {
    this.#certificates.delete(workloadKey(cluster));
  }

  async #direct(plane: ControlPlane): Promise<EtcdRoute> {
    const { endpoints, caFile, certFile, keyFile } = this.sources.config().etcd;
    // Read each time, so that renewed files are picked up.
    const [ca, cert, key] = await Promise.all(
      [caFile, certFile, keyFile].map(async (file) => (file === undefined ? undefined : readFile(file))),
    ).catch((error: unknown) => {
      throw new Error(`cannot read etcd's client certificate: ${causeOf(error)}`, { cause: error });
    });
    const { EtcdConnection } = await import('./connection.ts');
    return {
      // A rollout replaces every host that the configuration names.
      endpoints: [...endpoints, ...knownEndpoints(plane)],
      direct: true,
      open: (endpoint) => Promise.resolve(new EtcdConnection(endpoint, { ca, cert, key })),
    };
  }

  async #forwarded({ hosts }: ControlPlane, cluster: ClusterRef, signal: AbortSignal): Promise<EtcdRoute | undefined> {
    const pods = new Map(
      hosts.flatMap(({ etcdPod }) => {
        const [url] = etcdPod ? clientUrlsOf(etcdPod) : [];
        return etcdPod && url ? [[url, etcdPod]] : [];
      }),
    );
    const tls = pods.size > 0 ? await this.#certificate(cluster, signal) : undefined;
    if (!tls) return undefined;
    const [client, { EtcdConnection }, { openTunnel }] = await Promise.all([
      this.sources.workloads.connect(cluster.namespace, cluster.name, signal),
      import('./connection.ts'),
      import('./tunnel.ts'),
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
    const { client, now } = this.sources;
    for (const [key, { until }] of this.#certificates) if (until < now()) this.#certificates.delete(key);
    const known = this.#certificates.get(workloadKey(cluster));
    if (known) return known.tls;
    const secret = await readClusterSecret(client, cluster, 'etcd', signal).catch(ignoring(403, 404));
    const [caCert, caKey] = [secret?.['tls.crt'], secret?.['tls.key']];
    const tls =
      caCert && caKey
        ? await (await import('./client-certificate.ts')).issueClientCertificate(caCert, caKey, now())
        : undefined;
    this.#certificates.set(workloadKey(cluster), {
      tls,
      until: now() + (tls ? CERTIFICATE_REUSE_MS : REFUSAL_REUSE_MS),
    });
    return tls;
  }
}
