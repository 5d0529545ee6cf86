import * as z from 'zod';
import { sectionReader } from '../../config/config.ts';
import { duration } from '../../config/duration.ts';
import { section } from '../../config/section.ts';

export const apiAddressSettings = {
  apiAddress: section({
    server: z
      .url({ protocol: /^https$/, error: 'expected an https URL' })
      .optional()
      .describe("The declared address of the guard's own cluster."),
    repair: z.boolean().default(true).describe('Whether the guard repairs stale copies of the address by itself.'),
    failingFor: duration('60s').describe('How long an address must fail before it is replaced unasked.'),
    restartTimeout: duration('60s').describe(
      'How long a restarted kube-proxy has to reach the API. Cilium and Calico get three times as long.',
    ),
  }),
};

export const addressSettingsIn = sectionReader(apiAddressSettings, 'apiAddress');
