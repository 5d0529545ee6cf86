import type { V1Pod } from '@kubernetes/client-node';
import { until } from '../wait.ts';
import type { Admin } from './admin.ts';
import type { Host } from './host.ts';
import { type ApiStream, PORTS, type Stream, type StreamResult } from './pods/protocol.ts';
import { podSpec } from './pods/spec.ts';
import { isReady } from './status.ts';

/** Requests that are being sent at a steady rate. */
export interface Traffic {
  stop(): Promise<StreamResult>;
}

/** A pod that sends requests, through its host's kube-proxy, when it is told to. */
export class Client {
  private constructor(private readonly url: string) {}

  /** It is a static pod, which no drain evicts. */
  static async on({ api }: Admin, host: Host): Promise<Client> {
    const metadata = { name: 'client', namespace: 'default' };
    const pod = { apiVersion: 'v1', kind: 'Pod', metadata, spec: podSpec('client', PORTS.client) };
    host.write('/etc/kubernetes/manifests/client.json', JSON.stringify(pod));
    const answering = async (): Promise<Client | undefined> => {
      const mirror = await api.get<V1Pod>('Pod', `default/client-${host.name}`);
      if (!mirror || !isReady(mirror)) return undefined;
      const client = new Client(`http://${mirror.status?.podIP}:${PORTS.client}`);
      await client.tell('GET', '');
      return client;
    };
    return until(`the client on ${host.name}`, answering, 60_000);
  }

  /** One request. Resolves to the name of the pod that answered. */
  call(stream: Stream): Promise<string> {
    return this.tell('POST', '', stream);
  }

  async load(stream: Stream | ApiStream): Promise<Traffic> {
    const name = crypto.randomUUID();
    await this.tell('PUT', name, stream);
    return { stop: () => this.tell('DELETE', name) };
  }

  private async tell<T>(method: string, name: string, stream?: Stream | ApiStream): Promise<T> {
    const request = { method, body: JSON.stringify(stream), headers: { connection: 'close' } };
    const response = await fetch(`${this.url}/${name}`, { ...request, signal: AbortSignal.timeout(15_000) });
    if (!response.ok) throw new Error(await response.text());
    return (await response.json()) as T;
  }
}
