import * as z from 'zod';
import type { SettingsOf } from '../config/config.ts';
import { duration } from '../config/duration.ts';
import { section } from '../config/section.ts';

export const controlPlaneSettings = {
  controlPlane: section({
    retire: z.boolean().default(false),
    /** Refuse deleting a control-plane Machine while the guard is down. */
    failClosed: z.boolean().default(false),
    /** In enforce mode, keep a pod on each host whose eviction is judged as the host's removal. */
    guardPods: z.boolean().default(true),
    /** The image of the guard pods, and of the pod that stops an API server. The guard's own, unless set. */
    helperImage: z.string().min(1).optional(),
    helperTimeout: duration('2m'),
    settle: duration('5s'),
    restoreAfter: duration('2m'),
  }),
  etcd: section({
    endpoints: z.array(z.url({ protocol: /^https?$/ })).default([]),
    caFile: z.string().optional(),
    certFile: z.string().optional(),
    keyFile: z.string().optional(),
    timeout: duration('1500ms'),
    checkEvery: duration('20s'),
  }).refine(({ certFile, keyFile }) => !certFile === !keyFile, 'certFile and keyFile must be set together'),
};

declare module '../config/config.ts' {
  interface Settings extends SettingsOf<typeof controlPlaneSettings> {}
}
