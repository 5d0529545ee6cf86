import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { hostname } from 'node:os';
import { InputError } from '../../base/errors.ts';
import { connect } from '../../engine/connect.ts';
import { type Config, RULE_IDS } from '../../config/config.ts';
import { findAccount } from '../../manager/account.ts';
import { parseAddress } from '../../manager/address.ts';
import { Credentials } from '../../manager/credentials.ts';
import { supervise, Task } from '../../manager/supervise.ts';
import { Replica } from '../../manager/manager.ts';
import type { Basics, Service } from './service.ts';
import { untilUnrouted } from './unrouted.ts';

const ALL_OFF = Object.fromEntries(RULE_IDS.map((id) => [id, 'off'])) as Config['rules'];

/** One replica of the guard, from its first request to its exit. */
export async function liveService(basics: Basics): Promise<Service> {
  const { flags, settings, log } = basics;
  const address = parseAddress(flags.advertiseUrl);
  if (flags.namespace !== undefined && !/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(flags.namespace)) {
    throw new InputError(`--namespace: ${JSON.stringify(flags.namespace)} is not a valid namespace name`);
  }
  let replica: Replica | undefined;
  const config = (): Config => (replica?.uninstalled ? { ...settings.current, rules: ALL_OFF } : settings.current);
  const connection = connect(flags, config);
  const { client, namespace, inCluster } = connection;
  const credentials = new Credentials({ ...connection, address, certDir: flags.certDir, log });
  await credentials.readSupplied();

  return {
    inCluster,
    whyNotReady: () => (replica ? replica.whyNotReady() : 'waiting for the API server'),
    measure: () => replica?.measure(),
    async run({ webhooks: socket, opsAddress }, signal) {
      const podName = process.env.POD_NAME ?? process.env.HOSTNAME ?? hostname();
      // Whoever last held this port on this host is dead, so a restart may take over its Lease without waiting.
      const port = createHash('sha256').update(opsAddress).digest('hex').slice(0, 8);
      const identity = `${podName.replace(/[^\w.-]/g, '-').slice(0, 200)}-${port}`;
      log.info({ identity, namespace, server: client.server, mode: config().mode }, 'starting');
      if (address === 'service' && !inCluster) log.warn('no --advertise-url: the API server will call the Service');

      const account = await supervise('reaching the API server', log, signal, (attempt) =>
        findAccount(client, namespace, attempt),
      );
      if (!account) return connection.close();
      const running = new Replica({ ...basics, connection, credentials, account, identity, podName, socket });
      replica = running;
      const task = new Task((own) => running.run(own));
      try {
        await Promise.race([signal.aborted || once(signal, 'abort'), running.failure]);
        const called = inCluster && running.listener.listening && !running.uninstalled;
        if (called && !(await untilUnrouted(connection, podName))) {
          log.warn('could not see this pod leave its Service; stopping anyway');
        }
      } finally {
        await running.listener.close();
        await task.stop();
        connection.close();
      }
    },
  };
}
