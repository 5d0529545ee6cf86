import { createHash } from 'node:crypto';
import { hostname } from 'node:os';
import { createAuditTrail } from '../audit/recorder.ts';
import { InputError } from '../base/errors.ts';
import { untilAborted } from '../base/waiting.ts';
import type { Config } from '../config/config.ts';
import { connect } from '../engine/connect.ts';
import { ruleIdsOf, rulesOf, watchesOf } from '../engine/features.ts';
import { policyFor } from '../engine/policy.ts';
import { Cache } from '../kube/cache.ts';
import type { KubeObject } from '../kube/objects/fields.ts';
import { Listener } from '../webhook/listener.ts';
import { createWebhooks } from '../webhook/webhooks.ts';
import { findAccount } from './account.ts';
import { parseAddress } from './address.ts';
import { Credentials } from './credentials.ts';
import { Manager } from './manager.ts';
import { retry } from './retry.ts';
import type { Basics, Service } from './service.ts';
import { Task } from './task.ts';
import { untilUnrouted } from './unrouted.ts';

/** One replica of the guard, from its first request to its exit. */
export async function liveService(basics: Basics): Promise<Service> {
  const { flags, features, settings, metrics, log } = basics;
  const address = parseAddress(flags.advertiseUrl);
  if (flags.namespace !== undefined && !/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(flags.namespace)) {
    throw new InputError(`--namespace: ${JSON.stringify(flags.namespace)} is not a valid namespace name`);
  }
  let manager: Manager | undefined;
  const allOff = Object.fromEntries(ruleIdsOf(features).map((id) => [id, 'off' as const]));
  const config = (): Config => (manager?.uninstalled ? { ...settings.current, rules: allOff } : settings.current);
  const connection = connect(flags, features, config, { patient: false });
  const { client, namespace, now, inCluster } = connection;
  const credentials = new Credentials({ ...connection, address, certDir: flags.certDir, log });
  await credentials.readSupplied();

  return {
    inCluster,
    whyNotLive: () => manager?.whyNotLive(),
    whyNotReady: () => (manager ? manager.whyNotReady() : 'waiting for the API server'),
    measure: () => manager?.measure(),
    async run({ webhooks: socket, opsAddress }, signal) {
      const podName = process.env.POD_NAME ?? process.env.HOSTNAME ?? hostname();
      // Whoever last held this port on this host is dead, so a restart may take over its Lease without waiting.
      const port = createHash('sha256').update(opsAddress).digest('hex').slice(0, 8);
      const identity = `${podName.replace(/[^\w.-]/g, '-').slice(0, 200)}-${port}`;
      log.info({ identity, namespace, server: client.server, mode: config().mode }, 'starting');
      if (address === 'service' && !inCluster) log.warn('no --advertise-url: the API server will call the Service');

      const account = await retry('reaching the API server', log, signal, () => findAccount(client, namespace, signal));
      if (!account) return connection.close();

      const cluster = new Cache({ client, planner: (view) => watchesOf(features, view, config()), now, log });
      const { view } = cluster;
      const audit = createAuditTrail({ log, metrics, now, store: { client, namespace, identity } });
      const runtime = {
        ...connection,
        cluster,
        log,
        identity,
        podName,
        record: audit.record,
        rules: rulesOf(features),
        policyFor: (object?: KubeObject) => policyFor(view, config(), now(), object),
      };
      const serving = features.flatMap((feature) => feature.serve?.(runtime) ?? []);
      const handlers = serving.flatMap(({ handler }) => handler ?? []);
      const webhooks = createWebhooks({ ...runtime, view, handlers, metrics, self: account });
      const listener = new Listener({ ...runtime, webhooks, metrics, socket, acceptsPath: credentials.acceptsPath });
      const fatal = new AbortController();
      const onFatal = (error: unknown): void => fatal.abort(error);
      const running = new Manager({ ...basics, runtime, credentials, account, audit, serving, listener, onFatal });
      manager = running;
      const task = new Task((own) => running.run(own));
      try {
        await Promise.race([signal, fatal.signal].map(untilAborted));
        fatal.signal.throwIfAborted();
        if (running.uninstalled) {
          // Connections can take seconds to close, in which it would join the next install and take its Lease.
          await task.stop();
        } else if (inCluster && listener.listening) {
          const unrouted = await untilUnrouted(connection, podName);
          if (!unrouted) log.warn('could not see this pod leave its Service; stopping anyway');
        }
      } finally {
        await listener.close();
        await task.stop();
        connection.close();
      }
    },
  };
}
