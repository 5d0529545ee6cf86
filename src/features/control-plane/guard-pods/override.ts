import { homeOf, readRegistration } from '../../../engine/installation/installation.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { requireNoGaps, snapshot } from '../../../kube/read.ts';
import { controlPlaneIn } from '../../../topology/locate.ts';
import { NODE_ROLES } from '../../../topology/roles.ts';
import { refusedBy } from './budget.ts';
import { removeBudget } from './release.ts';
import { BUDGET_NAME, budgetIn, guardPodQueries } from './wanted.ts';

/**
 * Deletes the budget if it would refuse this Node's drain, and resolves with its name if so. A living guard does the
 * same, and makes it again once the override has ended. Rejects if it cannot tell.
 */
export async function liftBudgetFor(client: KubeClient, node: string): Promise<string | undefined> {
  const home = homeOf([await readRegistration(client, 'validate')]);
  if (!home) return undefined;
  const view = await snapshot({ client, now: client.now }, (soFar) => [
    ...NODE_ROLES.map((role) => ({ kind: 'Node', labelSelector: role }) as const),
    ...guardPodQueries(soFar),
  ]);
  requireNoGaps(view);
  const minAvailable = Number(budgetIn(view)?.spec.minAvailable ?? 0);
  const isRefused = refusedBy(controlPlaneIn(view), minAvailable).some((one) => one.node.metadata.name === node);
  if (!isRefused) return undefined;
  const wasThere = await removeBudget(client, home);
  return wasThere ? `poddisruptionbudget/${home}/${BUDGET_NAME}` : undefined;
}
