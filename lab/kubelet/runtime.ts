import type { V1Pod } from '@kubernetes/client-node';
import type { Api } from '../api.ts';
import type { Site } from '../site.ts';

export interface PodContext {
  site: Site;
  pod: V1Pod;
  /** The pod's own address, or its node's under hostNetwork. */
  address: string;
  node: { name: string; address: string; root: string };
  /** The kubelet's own client. */
  api: Api;
}

/** A pod's first container, running. */
export interface Container {
  /** SIGTERM, and SIGKILL after the grace period. */
  stop(graceMs: number): Promise<unknown>;
  /** Resolves to its exit code, if it can end by itself. */
  exited?: Promise<number>;
  output?(): string;
}

/** How the pods of an image run. While it rejects, the pod waits in ImagePullBackOff and is tried again. */
export type Runtime = (context: PodContext) => Promise<Container>;

export const idleRuntime: Runtime = () => Promise.resolve({ stop: () => Promise.resolve() });

/** Which runtime runs which image. The latest match wins; an image with none runs as a pod that does nothing. */
export class Images {
  private readonly entries: [string | RegExp, Runtime][] = [];

  /** A string matches that image with any tag. */
  set(image: string | RegExp, runtime: Runtime): void {
    this.entries.unshift([image, runtime]);
  }

  run(context: PodContext): Promise<Container> {
    const image = context.pod.spec?.containers[0]?.image ?? '';
    const entry = this.entries.find(([pattern]) =>
      typeof pattern === 'string' ? image === pattern || image.startsWith(`${pattern}:`) : pattern.test(image),
    );
    return (entry?.[1] ?? idleRuntime)(context);
  }
}
