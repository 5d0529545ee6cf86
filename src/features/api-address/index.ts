import type { Feature } from '../../engine/feature.ts';
import { addressEvidence } from './evidence.ts';
import { AddressGatherer } from './gatherer.ts';
import { Prober } from './prober.ts';
import { addressQueries } from './queries.ts';
import { releaseAddresses } from './release.ts';
import { ownAddressController, workloadAddressController } from './repair/controllers.ts';
import { correct } from './repair/correction.ts';
import { apiAddress } from './rules/api-address.ts';
import { copyMatches } from './rules/matches.ts';
import { addressSettingsIn, apiAddressSettings } from './settings.ts';

export { CONSUMERS, daemonSetOf } from './consumers.ts';
export { type Inventory, inventoryOf, type InventoryRow } from './inventory.ts';
export { Prober } from './prober.ts';
export { addressQueries } from './queries.ts';
export { type Difference, editOf } from './repair/edit.ts';
export { AddressObserver, type Observation } from './repair/observer.ts';
export { planRepairs, type Refusal, type Repair } from './repair/plan.ts';
export { carryOut, type Outcome } from './repair/repair.ts';
export { StoredCopy } from './repair/stored-copy.ts';
export { addressSettingsIn } from './settings.ts';
export { failureOf, isGood, type Site, type Wanted, wantedAt } from './site.ts';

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
  workloadReads: addressQueries,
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
