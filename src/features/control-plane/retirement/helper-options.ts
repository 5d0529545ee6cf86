import * as z from 'zod';
import type { Clock } from '../../../base/waiting.ts';

/** Longer than kube-vip's Lease, or a balancer's health check, takes to move the traffic. */
export const UNSERVED_MS = 20_000;
export const POLL_MS = 1000;

export interface HelperOptions {
  /** The host's /etc/kubernetes. */
  root: string;
  bootId: string;
  /** Until when the Node is to stay retired, by another host's API server: 0 if it is not. Undefined if none answers. */
  askPeers(): Promise<number | undefined>;
  /** Whether the cluster's address answers. */
  isServed(): Promise<boolean>;
  /** Resolves with true if this host's member does not lead. If it does, asks it to hand that over. */
  handOver(): Promise<boolean>;
  /** Whether another member says that this host's is no longer one. */
  isMemberRemoved(): Promise<boolean>;
  /** Flags that the API server is to start again with, and whether it then is ready. */
  trial?: { flags: Record<string, string>; isReady(): Promise<boolean> };
  /** The other hosts' members, as a value of --etcd-servers, and whether this host's own answers. */
  members?: { others: string; isOwnUp(): Promise<boolean> };
  /** Whether the kubelet has started a second helper beside this one. */
  hasSuccessor(): boolean;
  now: Clock;
  say(line: string): void;
  pollMs?: number;
}

/** How things were when the API server was stopped. A helper whose container restarts carries on from it. */
export const noteSchema = z.object({
  bootId: z.string(),
  wasServed: z.boolean(),
  /** Its own --etcd-servers, once it has been given others. */
  own: z.string().optional(),
});
export type Note = z.output<typeof noteSchema>;
