import { setMaxListeners } from 'node:events';
import { Metrics } from '../../audit/metrics.ts';
import { listen, parseSocket } from '../../base/sockets.ts';
import { ReloadingConfig } from '../../config/reload.ts';
import { configSchemaOf, type Features } from '../../engine/features.ts';
import { createOpsServer } from '../../manager/health.ts';
import { readClientAuthorities } from '../../webhook/callers.ts';
import { createLog, exitOnUncaughtError, keepHeapSmall, untilTerminated } from '../serve/process.ts';
import type { ServeFlags } from '../serve/service.ts';

export async function run(_args: string[], flags: ServeFlags, features: Features): Promise<number> {
  keepHeapSmall();
  const log = createLog(flags.logLevel);
  const settings = await ReloadingConfig.load(configSchemaOf(features), flags.config);
  await readClientAuthorities(settings.current.callers);
  const metrics = new Metrics(features);
  const basics = { flags, features, settings, metrics, log };
  const service =
    flags.from === undefined
      ? await (await import('../serve/live.ts')).liveService(basics)
      : (await import('../serve/saved.ts')).savedService(flags.from, basics);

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
  return 0;
}
