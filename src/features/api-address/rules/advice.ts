import { shellWord } from '../../../base/text.ts';
import { workloadKey } from '../../../topology/locate.ts';
import type { Site } from '../site.ts';

export function whereToDeclare({ remote }: Site): string {
  return remote ? 'kube-interlock.dev/api-address on the Cluster' : 'the setting apiAddress.server';
}

export function repairCommand({ remote, cluster }: Site): string {
  return `kubectl interlock repair${remote && cluster ? ` --cluster ${shellWord(workloadKey(cluster.metadata))}` : ''}`;
}
