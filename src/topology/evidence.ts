import * as z from 'zod';
import { etcdEvidence } from '../etcd/evidence.ts';

const apiServerProbe = z.object({
  url: z.string(),
  /** Unset if the server cannot be reached from here, which says nothing about its clients. */
  ready: z.boolean().optional(),
  cause: z.string().optional(),
  /** The checks of `/readyz` that failed. */
  failing: z.array(z.string()).optional(),
  /** It served no read in time, and the way from here is not to blame. */
  silent: z.boolean().optional(),
  /** The version that it returned of an object, which no server's answer changed on a second reading. */
  answer: z.object({ object: z.string(), resourceVersion: z.string() }).optional(),
});
export type ApiServerProbe = z.output<typeof apiServerProbe>;

export const controlPlaneEvidence = z.object({
  etcd: etcdEvidence.optional(),
  /** The guard has access to etcd, yet cannot tell its members' health: why. */
  etcdFailure: z.string().optional(),
  /** etcdctl could not be run in any etcd pod: why. The members are then inferred. */
  execFailure: z.string().optional(),
  /** The cluster's objects could not be read for this question: why. */
  readFailure: z.string().optional(),
  /** It is a workload cluster, and RBAC withholds its kubeconfig Secret. */
  secretWithheld: z.boolean().optional(),
  apiServers: z.array(apiServerProbe).optional(),
});
export type ControlPlaneEvidence = z.output<typeof controlPlaneEvidence>;

declare module '../kube/view.ts' {
  interface Evidence {
    controlPlane?: ControlPlaneEvidence;
  }
}
