import type { Release } from '../../engine/feature.ts';
import { ignoring } from '../../kube/api/errors.ts';
import { pathOf } from '../../kube/api/paths.ts';
import { nameOf } from '../../kube/objects/fields.ts';
import { requireNoGaps, snapshot } from '../../kube/read.ts';
import { addressQueries } from './queries.ts';
import { isUnderWay, recordOn, REPAIR_RECORD } from './repair-record.ts';
import { RECORD_MANAGER } from './repair/stored-copy.ts';

/** A repaired address stays. Its record goes, unless someone still needs it to finish the repair. */
export const releaseAddresses: Release = async (sources) => {
  const view = await snapshot(sources, addressQueries);
  const lines: string[] = [];
  for (const kind of ['ConfigMap', 'DaemonSet'] as const) {
    for (const object of view.list(kind)) {
      const record = recordOn(object);
      if (!record) continue;
      const { from, to, phase } = record;
      if (isUnderWay(record)) {
        lines.push(
          `${nameOf(object)}: its repair to ${to} is unfinished. Finish it with: kubectl interlock repair --yes`,
        );
        continue;
      }
      const patch = { metadata: { annotations: { [REPAIR_RECORD]: null } } };
      await sources.client
        .patch(pathOf(kind, object), 'merge', patch, { query: { fieldManager: RECORD_MANAGER } })
        .catch(ignoring(404));
      lines.push(`${nameOf(object)}: removed the record of its repair from ${from} to ${to} (${phase})`);
    }
  }
  requireNoGaps(view);
  return lines;
};
