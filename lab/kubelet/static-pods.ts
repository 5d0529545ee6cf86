import type { V1Pod } from '@kubernetes/client-node';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Container, Images, PodContext } from './runtime.ts';

const GRACE_MS = 30_000;

/** Runs the pods of a host's JSON manifests, with or without the API. Its etcd and API server are the Host's own. */
export class StaticPods {
  private readonly running = new Map<string, Container>();

  constructor(
    private readonly context: Omit<PodContext, 'pod'>,
    private readonly images: Images,
  ) {}

  async sync(poweredOn: boolean): Promise<void> {
    const folder = join(this.context.node.root, 'etc/kubernetes/manifests');
    const wanted = poweredOn ? readdirSync(folder).filter((file) => file.endsWith('.json')) : [];
    for (const [file, container] of this.running) {
      if (wanted.includes(file)) continue;
      this.running.delete(file);
      await container.stop(poweredOn ? GRACE_MS : 0);
    }
    for (const file of wanted.filter((one) => !this.running.has(one))) {
      const pod = JSON.parse(readFileSync(join(folder, file), 'utf8')) as V1Pod;
      this.running.set(file, await this.images.run({ ...this.context, pod }));
    }
  }
}
