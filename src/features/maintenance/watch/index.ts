export { parseUrl } from './probes.ts';
export { type Counts, lengthOf, type Outage, type Receipt, type TargetReceipt, timeOf, totalOf } from './receipt.ts';
export { Watcher } from './watcher.ts';
