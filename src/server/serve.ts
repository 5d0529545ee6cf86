import { setMaxListeners } from 'node:events';
import { Metrics } from '../audit/metrics.ts';
import { listen, parseSocket } from '../base/sockets.ts';
import { ReloadingConfig } from '../config/reload.ts';
import { configSchemaOf, type Features } from '../engine/features.ts';
import { readClientAuthorities } from '../webhook/callers.ts';
import { createOpsServer } from './health.ts';
import { createLog, exitOnUncaughtError, keepHeapSmall, untilTerminated } from './process.ts';
import type { ServeFlags } from './service.ts';

/** Resolves once the process was told to stop, and has. */
export async function serve(flags: ServeFlags, features: Features): Promise<void> {
  keepHeapSmall();
  const log = createLog(flags.logLevel);
  const settings = await ReloadingConfig.load(configSchemaOf(features), flags.config);
  await readClientAuthorities(settings.current.callers);
  const metrics = new Metrics(features);
  const basics = { flags, features, settings, metrics, log };
  const service =
    flags.from === undefined
      ? await (await import('./live.ts')).liveService(basics)
      : await (await import('./saved.ts')).savedService(flags.from, basics);

  const host = service.inCluster ? '' : '127.0.0.1';
  const webhooks = parseSocket('--listen', flags.listen ?? `${host}:8443`);
  const opsSocket = parseSocket('--ops-listen', flags.opsListen ?? `${host}:8080`);
  // Every loop and request of a replica listens to the same few signals.
  setMaxListeners(0);
  const signal = untilTerminated(log);
  const ops = createOpsServer(metrics, {
    whyNotLive: () => service.whyNotLive(),
    whyNotReady: () => (signal.aborted ? 'shutting down' : service.whyNotReady()),
    measure: () => service.measure(),
  });
  const opsAddress = await listen(ops, opsSocket);
  log.info({ address: opsAddress }, 'serving health and metrics');
  exitOnUncaughtError(log);
  try {
    await service.run({ webhooks, opsAddress }, signal);
  } finally {
    ops.close().closeAllConnections();
  }
  log.info('stopped');
}
