import type { Clock } from '../../../base/waiting.ts';
import type { Settings } from '../../../config/config.ts';
import type { KubeClient } from '../../../kube/api/client.ts';
import { formatDuration } from '../../../base/duration.ts';
import { controlPlaneSettingsIn } from '../settings.ts';
import { createInstaller, deleteInstaller, type HelperTask, installerState } from './helper-pod.ts';

export interface HelperSettings {
  /** Of the cluster that the host belongs to. */
  client: KubeClient;
  now: Clock;
  settings: Settings;
  image: string;
}

export interface Unfinished {
  state: 'waiting' | 'failed';
  message: string;
}

/** A kubelet reads its folder of manifests at least every 20 s. */
const INSTALL_AGAIN_MS = 30_000;

/** Keeps giving a host its helper, for as long as the caller does not see the helper's work done. */
export class HelperInstallation {
  #startedAt: number | undefined;
  #installedAt: number | undefined;

  /** `extraMs` is the time that the helper's work takes, beyond that for starting it and stopping an API server. */
  constructor(
    private readonly options: HelperSettings,
    private readonly extraMs: number = 0,
  ) {}

  /** `words` complete "the API server of NODE", while it is waited for and once that has taken too long. */
  async advance(task: HelperTask, words: { waiting: string; failed: string }): Promise<Unfinished> {
    const { client, now, settings, image } = this.options;
    const { node } = task;
    this.#startedAt ??= now();
    const installer = await installerState(client, node);
    const because = installer?.said ? `: ${installer.said}` : '';
    if (installer?.phase === 'Failed' && this.#installedAt !== undefined) {
      return { state: 'failed', message: `the helper could not be installed${because}` };
    }
    const limitMs = controlPlaneSettingsIn(settings).helperTimeout + this.extraMs;
    if (now() - this.#startedAt > limitMs) {
      const message = `the API server of ${node} ${words.failed} within ${formatDuration(limitMs)}${because}`;
      return { state: 'failed', message };
    }

    // An installer that has ended may be from before a reboot.
    const isInstallDue = this.#installedAt === undefined || now() - this.#installedAt > INSTALL_AGAIN_MS;
    if (isInstallDue && (!installer || installer.hasEnded)) {
      // This client's connections may lead to the server that is about to stop.
      if (task.peers[0]) client.detourTo(task.peers[0]);
      if (installer) await deleteInstaller(client, node);
      await createInstaller(client, task, image);
      this.#installedAt = now();
    }
    return { state: 'waiting', message: `the API server of ${node} ${words.waiting}${because}` };
  }
}
