import type { Feature } from '../../engine/feature.ts';
import { addressEvidence } from './evidence.ts';
import { AddressGatherer } from './gatherer.ts';
import { Prober } from './prober.ts';
import { addressQueries, workloadAddressQueries } from './queries.ts';
import { releaseAddresses } from './release.ts';
import { ownAddressController, workloadAddressController } from './repair/controllers.ts';
import { correct } from './repair/correction.ts';
import { apiAddress } from './rules/api-address.ts';
import { copyMatches } from './rules/matches.ts';
import { addressSettingsIn, apiAddressSettings } from './settings.ts';

export { type Inventory, inventoryOf, type InventoryRow } from './inventory.ts';
export { proposeRepairs, type RepairEntry, type RepairResult } from './repair/asked.ts';

export const apiAddressFeature: Feature = {
  name: 'api-address',
  needs: ['control-plane'],
  rules: [apiAddress],
  settings: apiAddressSettings,
  apiAddresses(settings) {
    const { server } = addressSettingsIn(settings);
    return server ? [server] : [];
  },
  evidence: { addresses: addressEvidence },
  watches: addressQueries,
  workloadReads: workloadAddressQueries,
  gatherer: (sources) => new AddressGatherer(sources),
  matches: (view) => copyMatches(view, 'mutate'),
  serve(runtime) {
    const prober = new Prober(runtime.now, 0);
    return {
      handler: {
        mutate: ({ change }, signal) =>
          correct(change, runtime.cluster.view.fork(), { sources: runtime, prober, signal }),
      },
      leaderControllers: () => [ownAddressController(runtime, prober), workloadAddressController(runtime, prober)],
    };
  },
  release: releaseAddresses,
};
