import type { V1EndpointSlice, V1Pod, V1PodDisruptionBudget } from '@kubernetes/client-node';
import { EventEmitter } from 'node:events';
import { follow } from '../follow.ts';
import type { Lab } from '../lab.ts';
import { resourcePath } from '../resources.ts';

/**
 * The lab's workloads as three watches show them. Polling would miss a short gap, and would add to the requests that a
 * comparison counts. It emits a namespace's name after each change to one of its pods.
 */
export class Observer extends EventEmitter {
  readonly pods: ReadonlyMap<string, V1Pod>;
  readonly slices: ReadonlyMap<string, V1EndpointSlice>;
  readonly budgets: ReadonlyMap<string, V1PodDisruptionBudget>;

  constructor(readonly lab: Lab) {
    super();
    const { site, api } = lab;
    const ignore = (): void => undefined;
    this.setMaxListeners(0);
    this.pods = follow<V1Pod>(site, api, resourcePath('Pod'), (pod) => this.emit(pod.metadata?.namespace ?? ''));
    this.slices = follow<V1EndpointSlice>(site, api, resourcePath('EndpointSlice'), ignore);
    this.budgets = follow<V1PodDisruptionBudget>(site, api, resourcePath('PodDisruptionBudget'), ignore);
  }
}
