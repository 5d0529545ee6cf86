export { parseUrl } from './probes.ts';
export {
  type Counts,
  lengthOf,
  type Outage,
  outageCountOf,
  type Period,
  type Receipt,
  requestsOf,
  type TargetReceipt,
  timeIn,
  timeOf,
} from './receipt.ts';
export { Watcher, type WatcherOptions } from './watcher.ts';
