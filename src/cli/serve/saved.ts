import { createWebhooks } from '../../webhook/webhooks.ts';
import { createRecorder } from '../../audit/recorder.ts';
import { sleep } from '../../base/waiting.ts';
import { loadSaved } from '../../kube/saved/load.ts';
import type { Config } from '../../config/config.ts';
import { hostOf, parseAddress } from '../../manager/address.ts';
import { fillCertDir, readCertDir } from '../../manager/cert-dir.ts';
import { expiryOf } from '../../base/certificates.ts';
import { Task } from '../../manager/supervise.ts';
import { FailureLog } from '../../base/failure-log.ts';
import { note } from '../output.ts';
import { Listener } from '../../webhook/listener.ts';
import type { Basics, Service } from './service.ts';

/** The webhooks over a saved cluster, on /validate and /mutate. It registers nothing and has no duties. */
export async function savedService(dir: string, { flags, settings, metrics, log }: Basics): Promise<Service> {
  const view = await loadSaved(dir, note);
  const advertised = flags.advertiseUrl === undefined ? [] : [hostOf(parseAddress(flags.advertiseUrl), '')];
  const certDir = flags.certDir ?? 'certs';
  const config = (): Config => settings.current;
  const now = (): number => view.dumpedAt ?? Date.now();
  const recorder = createRecorder({ log, metrics, now: Date.now });
  const webhooks = createWebhooks({ view, duties: [], config, now, record: recorder.record, metrics, log });
  const listener = new Listener({ webhooks, metrics, log, config, acceptsPath: (secret) => secret === '' });
  const present = async (): Promise<void> => {
    const serving = await readCertDir(certDir);
    await listener.present(serving);
    metrics.certificateExpiry.set(expiryOf(serving.cert) / 1000);
  };
  return {
    inCluster: false,
    whyNotReady: () => (listener.listening ? undefined : 'starting'),
    measure: () => metrics.configValid.set(Number(settings.valid)),
    async run({ webhooks: socket }, signal) {
      const hosts = new Set(['localhost', '127.0.0.1', '::1', socket.host ?? 'localhost', ...advertised]);
      await fillCertDir(certDir, [...hosts], Date.now(), config().certificate.lifetime);
      await present();
      await listener.open(socket);
      const background = new Task((own) => Promise.all([recorder.run(own), settings.run(log, () => undefined, own)]));
      const trouble = new FailureLog(log, 'certificate refused; keeping the previous one');
      while (!signal.aborted) {
        await sleep(2000, signal);
        await present().catch((error: unknown) => trouble.report(error));
      }
      await listener.close();
      await background.stop();
    },
  };
}
