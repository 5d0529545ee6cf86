// What both `check` and `status` say of the Nodes.
import { listOf } from '../../base/text.ts';
import type { RunningVersions, VersionInUse } from '../../topology/running-versions.ts';
import type { RetiredNode } from '../report.ts';
import type { Screen } from './screen.ts';

/** One line while each component has one version, and else a line for each. */
export function versionsText(screen: Screen, { apiServer, etcd, kubelet }: RunningVersions): string[] {
  const components = Object.entries({ 'API server': apiServer, etcd, kubelet }).filter(([, used]) => used.length > 0);
  if (components.length === 0) return [];
  const parts = components.map(([component, used]) => `${component} ${inUseText(used)}`);
  if (components.every(([, used]) => used.length === 1)) return screen.wrap(`Versions: ${parts.join(', ')}.`);
  return [screen.paint('yellow', 'Versions differ:'), ...parts.flatMap((part) => screen.wrap(part, '  '))];
}

function inUseText(used: VersionInUse[]): string {
  return used.map(({ version, nodes }) => (used.length > 1 ? `${version} on ${listOf(nodes, 3)}` : version)).join('; ');
}

export function retiredText(screen: Screen, retired: RetiredNode[]): string[] {
  return retired.flatMap(({ node, remedy }) => screen.remedy(`${node} is retired. ${remedy}`, ''));
}
