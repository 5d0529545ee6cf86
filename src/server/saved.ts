import { createAuditTrail } from '../audit/recorder.ts';
import { expiryOf } from '../base/certificates.ts';
import type { Config } from '../config/config.ts';
import { rulesOf, savedFormatOf } from '../engine/features.ts';
import { Controller, type Result } from '../kube/controller.ts';
import { loadSaved } from '../saved/load.ts';
import { Listener } from '../webhook/listener.ts';
import { createWebhooks } from '../webhook/webhooks.ts';
import { hostOf, parseAddress } from './address.ts';
import { fillCertDir, readCertDir } from './cert-dir.ts';
import { configController, ControllerRunner } from './controllers.ts';
import type { Basics, Service } from './service.ts';

const CERTIFICATE_REVIEW_MS = 2000;

/** The webhooks over a saved cluster, on /validate and /mutate. It registers nothing and writes nothing. */
export async function savedService(dir: string, { flags, features, settings, metrics, log }: Basics): Promise<Service> {
  const view = await loadSaved(dir, savedFormatOf(features), (line) => log.warn(line));
  const advertised = flags.advertiseUrl === undefined ? [] : [hostOf(parseAddress(flags.advertiseUrl), '')];
  const certDir = flags.certDir ?? 'certs';
  const config = (): Config => settings.current;
  const { now } = view;
  const audit = createAuditTrail({ log, metrics, now: Date.now });
  const shared = { config, now, metrics, log, record: audit.record };
  const webhooks = createWebhooks({ ...shared, rules: rulesOf(features), view, handlers: [] });
  const runner = new ControllerRunner(metrics, log);
  let listener: Listener | undefined;
  const present = async (): Promise<Result> => {
    const serving = await readCertDir(certDir);
    await listener?.present(serving);
    metrics.certificateExpiry.set(expiryOf(serving.cert) / 1000);
    return { requeueAfter: CERTIFICATE_REVIEW_MS };
  };
  return {
    inCluster: false,
    whyNotLive: () => runner.whyNotLive(),
    whyNotReady: () => (listener?.listening ? undefined : 'starting'),
    measure() {
      runner.measure();
      metrics.measureFeatures(view, settings.current);
      metrics.configValid.set(Number(settings.valid));
    },
    async run({ webhooks: socket }, signal) {
      const hosts = new Set(['localhost', '127.0.0.1', '::1', socket.host ?? 'localhost', ...advertised]);
      await fillCertDir(certDir, [...hosts], Date.now(), config().certificate.lifetime);
      listener = new Listener({ ...shared, webhooks, socket, acceptsPath: (secret) => secret === '' });
      await present();
      await listener.open();
      const certificate = new Controller({ name: 'certificate', reconcile: present });
      await runner.run([certificate, audit.controller, configController(settings, log)], signal);
      await listener.close();
      await audit.close();
    },
  };
}
