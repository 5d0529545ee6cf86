export { outputOf, run } from '../process.ts';
export { sleep, until } from '../wait.ts';
export type { App, AppOptions } from './app.ts';
export { Balancer } from './balancer.ts';
export type { Client, Traffic } from './client.ts';
export { Cluster } from './cluster.ts';
export type { Host } from './host.ts';
export { isReady } from './status.ts';
