import * as z from 'zod';
import { sectionReader, type Settings } from '../../config/config.ts';
import { duration } from '../../config/duration.ts';
import { section } from '../../config/section.ts';

export const controlPlaneSettings = {
  controlPlane: section({
    retire: z
      .boolean()
      .default(true)
      .describe(
        "Stop a deleted Machine's API server before its etcd member goes, in every cluster that the guard can read.",
      ),
    failClosed: z.boolean().default(false).describe('Refuse deleting a control-plane Machine while the guard is down.'),
    guardPods: z
      .boolean()
      .default(true)
      .describe('In enforce mode, keep a pod on each host, and a budget over them, to hold up an unsafe drain.'),
    helperImage: z
      .string()
      .min(1)
      .optional()
      .describe(
        "The image of the guard pods and of the pod that stops an API server. It defaults to the guard's own, so a guard outside the cluster needs it.",
      ),
    helperTimeout: duration('2m').describe('How long the helper has to be pulled and to stop the API server.'),
    settle: duration('5s').describe(
      'The wait after an API server has left the endpoints and its shutdown delay is over.',
    ),
    restoreAfter: duration('2m').describe(
      "If a released Machine's member is still there this much later, the helper starts its API server again.",
    ),
  }),
  etcd: section({
    endpoints: z
      .array(z.url({ protocol: /^https?$/ }))
      .default([])
      .describe('Client URLs to start from, with their ports, besides those of the etcd pods.'),
    caFile: z
      .string()
      .optional()
      .describe("etcd's CA, for the guard's own cluster. The three files are read again for each probe."),
    certFile: z.string().optional().describe('A client certificate for etcd.'),
    keyFile: z.string().optional().describe('The key of that certificate.'),
    timeout: duration('1500ms').describe('How long a member has to answer before it counts as down.'),
    checkEvery: duration('20s').describe(
      "How often etcd is asked and its members' data compared, at most one cluster a second. `0s` compares nothing.",
    ),
  }).refine(({ certFile, keyFile }) => !certFile === !keyFile, 'certFile and keyFile must be set together'),
};

export const controlPlaneSettingsIn = sectionReader(controlPlaneSettings, 'controlPlane');
export const etcdSettingsIn = sectionReader(controlPlaneSettings, 'etcd');

/** The guard's way to etcd takes files in its own pods. A command goes by its caller's rights. */
export function settingsForCommands(installed: Settings): object {
  const noAccess = { endpoints: [], caFile: undefined, certFile: undefined, keyFile: undefined };
  return { etcd: { ...etcdSettingsIn(installed), ...noAccess } };
}
