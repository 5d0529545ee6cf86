// What Cluster API reports of a Machine.
import type { Machine } from '../../../kube/objects/hosts.ts';

export const POD_CONDITIONS = [
  'APIServerPodHealthy',
  'ControllerManagerPodHealthy',
  'SchedulerPodHealthy',
  'EtcdPodHealthy',
];
export const HEALTH_CONDITIONS = [...POD_CONDITIONS, 'EtcdMemberHealthy'];

/** v1beta1 keeps the newer conditions in a list of their own. */
export function conditionsOf({ status }: Machine): Machine['status']['conditions'] {
  return [...status.conditions, ...status.v1beta2.conditions];
}
