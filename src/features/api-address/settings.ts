import * as z from 'zod';
import type { SettingsOf } from '../../config/config.ts';
import { duration } from '../../config/duration.ts';
import { section } from '../../config/section.ts';

export const apiAddressSettings = {
  apiAddress: section({
    server: z.url({ protocol: /^https$/, error: 'expected an https URL' }).optional(),
    repair: z.boolean().default(true),
    failingFor: duration('60s'),
    restartTimeout: duration('60s'),
  }),
};

declare module '../../config/config.ts' {
  interface Settings extends SettingsOf<typeof apiAddressSettings> {}
}
