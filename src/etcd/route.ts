import type { EtcdConnection } from './connection.ts';

/** A way to one cluster's members. */
export interface EtcdRoute {
  /** The client URLs to start from. */
  endpoints: string[];
  /** Whether a member that etcd lists can be dialled at the URL that it advertises. */
  direct: boolean;
  open(endpoint: string): Promise<EtcdConnection>;
}
