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
import { apiAddressSettings } from './settings.ts';

export const apiAddressFeature: Feature = {
  name: 'api-address',
  rules: [apiAddress],
  settings: apiAddressSettings,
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
