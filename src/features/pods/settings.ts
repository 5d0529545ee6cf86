import type { SettingsOf } from '../../config/config.ts';
import { duration } from '../../config/duration.ts';
import { section } from '../../config/section.ts';

export const podSettings = {
  pods: section({
    settle: duration('1s'),
    maxWait: duration('90s'),
    putBackAfter: duration('2m'),
  }),
};

declare module '../../config/config.ts' {
  interface Settings extends SettingsOf<typeof podSettings> {}
}
